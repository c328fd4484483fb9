//! A bucket as a source of rows: `_time`, `_value`, `_field`, `_measurement` and the tags, as in Flux.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use trefoil_common::{
    Condition, Error, Kind, MILLISECOND, Name, Order, Result, Row, RowSource, Rows, Runs, Test,
    Value, Windows,
};
use trefoil_engine::Transaction;
use trefoil_series::{
    self as series, Aggregate, Column, FieldValue, Predicate, Reader, SeriesKey, Snapshot, Store,
    Subject, TimeRange,
};

use super::flattened;
use super::newest_first::NewestFirst;

/// A tag of one of these names is left out.
const FIXED: [&str; 4] = ["_time", "_value", "_field", "_measurement"];

struct Bucket {
    reader: Reader,
    /// A second read is taken for the start of a `$lookup`, which reads once for each document.
    was_read: AtomicBool,
    for_lookups: OnceLock<Reader>,
    reduction: Reduction,
}

/// What the rows of a field of a series are.
#[derive(Clone, Copy)]
enum Reduction {
    Points,
    /// The one point that a selector takes.
    Selected(Aggregate),
    /// With their width.
    Windows(i64, Aggregate),
}

pub(super) fn open(
    tx: &Transaction,
    organization: Option<&str>,
    name: &str,
    windows: Option<&Windows>,
) -> Result<Arc<dyn RowSource>> {
    let reduction = windows.map_or(Ok(Reduction::Points), reduction)?;
    let snapshot = Store::new(tx.scope()).snapshot().map_err(failure)?;
    let reader = find(&snapshot, organization, name).and_then(|bucket| snapshot.read(&bucket));
    Ok(Arc::new(Bucket {
        reader: reader.map_err(failure)?,
        was_read: false.into(),
        for_lookups: OnceLock::new(),
        reduction,
    }))
}

fn reduction(Windows { nanoseconds, aggregate: name }: &Windows) -> Result<Reduction> {
    let aggregate = Aggregate::named(name).ok_or_else(|| {
        let names = Aggregate::ALL.map(Aggregate::name).join(", ");
        Kind::Invalid.because(format!("'fn' must be one of {names}, not '{name}'"))
    })?;
    match nanoseconds {
        Some(width) => Ok(Reduction::Windows(*width, aggregate)),
        None if aggregate.is_selector() => Ok(Reduction::Selected(aggregate)),
        None => Err(Kind::Syntax
            .because(format!("'fn: {name}' needs 'every'; only first, last, min and max do not"))),
    }
}

/// With no organization, the only bucket of that name which the caller sees.
pub(super) fn find(
    snapshot: &Snapshot,
    organization: Option<&str>,
    name: &str,
) -> series::Result<series::Bucket> {
    if let Some(organization) = organization {
        return snapshot.bucket(&snapshot.organization(organization)?, name);
    }
    let mut found = Vec::new();
    for organization in snapshot.organizations()? {
        match snapshot.bucket(&organization, name) {
            Err(series::Error::NotFound { .. }) => {}
            bucket => found.push(bucket?),
        }
    }
    if found.len() > 1 {
        let message = format!("several organizations have a bucket {name:?}; name one with 'org'");
        return Err(series::Error::Invalid(message));
    }
    found.pop().ok_or_else(|| series::Error::NotFound { kind: "bucket", name: name.into() })
}

pub(super) fn failure(error: series::Error) -> Error {
    use series::Error::*;
    let kind = match error {
        Engine(cause) => return cause.into(),
        Line(_) => Kind::Syntax,
        NotFound { .. } | DatabaseNotFound { .. } | PolicyNotFound { .. } => Kind::NotFound,
        AlreadyExists { .. } => Kind::AlreadyExists,
        _ => Kind::Invalid,
    };
    kind.because(error)
}

pub(super) fn value(field: FieldValue) -> Value {
    match field {
        FieldValue::Float(number) => Value::Float(number),
        FieldValue::Integer(number) => Value::Int(number),
        FieldValue::Unsigned(number) => Value::UInt(number),
        FieldValue::String(text) => Value::Text(text),
        FieldValue::Boolean(flag) => Value::Bool(flag),
    }
}

impl RowSource for Bucket {
    fn read(&self, conditions: &[Condition], _: Option<&[Name]>) -> Result<Rows> {
        Ok(Box::new(self.runs(conditions, false)?.flat_map(flattened)))
    }

    fn read_sorted(
        &self,
        conditions: &[Condition],
        _: Option<&[Name]>,
        order: &[Order],
    ) -> Result<Option<Runs>> {
        // Every other column is the same throughout a field of a series.
        let mut varying = order.iter().filter(|term| matches!(&*term.column, "_time" | "_value"));
        let newest_first = match (varying.next(), varying.next(), self.reduction) {
            (None, ..) => false,
            (Some(term), None, _) if *term.column == *"_time" && !term.descending => false,
            (Some(term), None, Reduction::Points) if *term.column == *"_time" => true,
            _ => return Ok(None),
        };
        self.runs(conditions, newest_first).map(Some)
    }

    fn has_index(&self, column: &str) -> bool {
        column != "_value"
    }
}

impl Bucket {
    /// A run for each field of each series.
    fn runs(&self, conditions: &[Condition], newest_first: bool) -> Result<Runs> {
        let predicate = Predicate::And(conditions.iter().filter_map(predicate).collect());
        let (range, reduction) = (self.range(conditions), self.reduction);
        if range.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let reader = match self.was_read.swap(true, Relaxed) {
            true => self.for_lookups.get_or_init(|| self.reader.for_many_scans()),
            false => &self.reader,
        };
        let scan = reader.scan(range, &predicate).map_err(failure)?;
        Ok(Box::new(scan.flat_map(move |found| {
            flattened(found.map_err(failure).map(|found| {
                let key = found.key;
                found
                    .columns
                    .into_iter()
                    .map(move |column| Ok(rows(&key, &column, reduction, newest_first)))
            }))
        })))
    }

    /// The times of the points behind the rows that are wanted.
    fn range(&self, conditions: &[Condition]) -> TimeRange {
        let width = match self.reduction {
            Reduction::Points => 1,
            Reduction::Selected(_) => return TimeRange::ALL,
            Reduction::Windows(width, _) => i128::from(width),
        };
        let (mut first, mut last) = (i64::MIN, i64::MAX);
        for condition in conditions.iter().filter(|it| *it.column == *"_time") {
            match &condition.test {
                Test::AtLeast(limit) => first = first.max(limit.millis().unwrap_or(first)),
                Test::AtMost(limit) => last = last.min(limit.millis().unwrap_or(last)),
                Test::Among(values) => {
                    let times = || values.iter().filter_map(Value::millis);
                    first = first.max(times().min().unwrap_or(i64::MAX));
                    last = last.min(times().max().unwrap_or(i64::MIN));
                }
            }
        }
        // A window's time is its start, and it needs all of its points.
        let edge = |millis: i128| {
            let next_start = (millis * MILLISECOND + width - 1).div_euclid(width) * width;
            next_start.clamp(i64::MIN.into(), i64::MAX.into()) as i64
        };
        TimeRange::new(edge(first.into()), edge(i128::from(last) + 1))
    }
}

fn predicate(Condition { column, test, or_null }: &Condition) -> Option<Predicate> {
    let Test::Among(values) = test else { return None };
    let texts = values.iter().filter_map(|value| match value {
        Value::Text(text) => Some(text.to_string()),
        _ => None,
    });
    let texts = texts.chain(or_null.then(String::new));
    (!matches!(&**column, "_time" | "_value"))
        .then(|| Predicate::among(Subject::named(column), texts))
}

fn rows(key: &SeriesKey, column: &Column, reduction: Reduction, newest_first: bool) -> Rows {
    let named = [("_field", column.field()), ("_measurement", key.measurement())];
    let tags = key.tags().filter(|(name, _)| !FIXED.contains(name));
    let text = |(name, text): (&str, &str)| (Name::from(name), Value::Text(text.into()));
    let shared: Row = named.into_iter().chain(tags).map(text).collect();
    let names: [Name; 2] = ["_time".into(), "_value".into()];
    let row = move |point: Result<(i64, FieldValue)>| {
        let (time, field) = point?;
        let own = names.clone().into_iter().zip([Value::Time(time.into()), value(field)]);
        Ok(own.chain(shared.iter().cloned()).collect())
    };
    match reduction {
        Reduction::Points if newest_first => Box::new(NewestFirst::new(column).map(row)),
        Reduction::Points => {
            let points = |block: series::Block| block.into_points().map(Ok);
            let blocks = column.blocks().map(move |block| block.map(points).map_err(failure));
            Box::new(blocks.flat_map(flattened).map(row))
        }
        // As `$avg` does with a string. Failing would make the answer depend on what is skipped.
        Reduction::Selected(aggregate) | Reduction::Windows(_, aggregate)
            if !aggregate.accepts(column.field_type()) =>
        {
            Box::new(std::iter::empty())
        }
        Reduction::Selected(selector) => {
            let found = column.aggregate(selector, |_| TimeRange::ALL);
            Box::new(found.map(|it| it.map(|it| (it.time, it.value)).map_err(failure)).map(row))
        }
        Reduction::Windows(width, aggregate) => {
            let found = column.aggregate(aggregate, move |time| TimeRange::window(time, width, 0));
            let points = found.map(|it| it.map(|it| (it.window.start, it.value)).map_err(failure));
            Box::new(points.map(row))
        }
    }
}
