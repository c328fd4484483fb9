//! Streams of rows in time order, and the ways to combine them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use trefoil_series::FieldValue;

use crate::Result;
use crate::term::Value;

/// In a call's stream, the first value is the call's, and the others are selected beside it.
#[derive(Debug, Clone)]
pub(super) struct Row {
    pub(super) time: i64,
    pub(super) values: Vec<Value>,
}

impl Row {
    pub(super) fn single(time: i64, value: impl Into<FieldValue>) -> Self {
        Self { time, values: vec![Some(value.into())] }
    }

    pub(super) fn value(&self) -> Option<&FieldValue> {
        self.values.first()?.as_ref()
    }

    /// Not a number if the value is none.
    pub(super) fn number(&self) -> f64 {
        self.value().and_then(FieldValue::as_f64).unwrap_or(f64::NAN)
    }

    pub(super) fn size_bytes(&self) -> usize {
        2 * size_of::<Self>() + self.values.iter().map(value_bytes).sum::<usize>()
    }
}

pub(super) fn value_bytes(value: &Value) -> usize {
    size_of::<Value>() + if let Some(FieldValue::String(text)) = value { text.len() } else { 0 }
}

/// A reader stops at the first error.
pub(super) type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

/// An error passes too.
pub(super) fn has_value(row: &Result<Row>) -> bool {
    row.as_ref().map_or(true, |row| row.value().is_some())
}

pub(super) fn from_fn<'a>(mut next: impl FnMut() -> Result<Option<Row>> + 'a) -> Rows<'a> {
    Box::new(std::iter::from_fn(move || next().transpose()))
}

/// Rows that are computed all at once, when the first is asked for.
pub(super) fn deferred<'a, I: IntoIterator<Item = Row> + 'a>(
    compute: impl FnOnce() -> Result<I> + 'a,
) -> Rows<'a> {
    let (mut compute, mut rows) = (Some(compute), None);
    from_fn(move || {
        if let Some(compute) = compute.take() {
            rows = Some(compute()?.into_iter());
        }
        Ok(rows.as_mut().and_then(Iterator::next))
    })
}

/// Makes "comes first" the same as "is smaller" in either direction.
pub(super) fn rank(time: i64, descending: bool) -> i64 {
    if descending { !time } else { time }
}

/// Interleaves streams by time. Rows of one time come in the order of their streams.
pub(super) fn merge<'a>(mut streams: Vec<Rows<'a>>, descending: bool) -> Rows<'a> {
    if streams.len() == 1 {
        return streams.remove(0);
    }
    let mut heads: Vec<Option<Row>> = vec![None; streams.len()];
    let mut order = BinaryHeap::new();
    let mut to_refill: Vec<usize> = (0..streams.len()).collect();
    from_fn(move || {
        while let Some(stream) = to_refill.pop() {
            heads[stream] = streams[stream].next().transpose()?;
            order.extend(
                heads[stream].as_ref().map(|row| Reverse((rank(row.time, descending), stream))),
            );
        }
        let Some(Reverse((_, stream))) = order.pop() else { return Ok(None) };
        to_refill.push(stream);
        Ok(heads[stream].take())
    })
}

/// Puts the streams' rows of one time side by side, each stream in `width` places of its own.
pub(super) fn join<'a>(mut streams: Vec<Rows<'a>>, width: usize, descending: bool) -> Rows<'a> {
    // Every row of a call has its value.
    if streams.len() == 1 && width == 1 {
        return streams.remove(0);
    }
    let mut streams: Vec<(Rows, Option<Row>)> =
        streams.into_iter().map(|rows| (Box::new(rows.fuse()) as Rows, None)).collect();
    from_fn(move || {
        for (rows, head) in streams.iter_mut().filter(|(_, head)| head.is_none()) {
            *head = rows.next().transpose()?;
        }
        let times = streams.iter().filter_map(|(_, head)| Some(head.as_ref()?.time));
        let Some(time) = times.min_by_key(|&time| rank(time, descending)) else { return Ok(None) };
        let mut values = Vec::with_capacity(streams.len() * width);
        for (position, (_, head)) in streams.iter_mut().enumerate() {
            values.extend(
                head.take_if(|row| row.time == time).into_iter().flat_map(|row| row.values),
            );
            values.resize((position + 1) * width, None);
        }
        Ok(Some(Row { time, values }))
    })
}
