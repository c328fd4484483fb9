//! The values of an `$in`, held so that a million take little more than their array does.

use std::sync::Arc;

use crate::value::key;
use crate::{Collation, Context, Result, Value};

/// What planning takes at its peak for each value that it makes a range of.
const PLANNED_BYTES: usize = 400;
/// A plan of all values at once may take this part of what one query may.
const PLAN_DIVISOR: usize = 4;
/// A list that is too long for that is planned this many values at a time.
const SLICE_VALUES: usize = 2048;

/// Different values, in the order of their keys. Cloning shares.
#[derive(Clone)]
pub(crate) struct ValueSet(Arc<Contents>);

struct Contents {
    items: Arc<Vec<Value>>,
    /// The items' keys, one after another.
    keys: Vec<u8>,
    members: Vec<Member>,
    is_long: bool,
}

/// An item's place, and where its key lies.
#[derive(Clone, Copy)]
struct Member {
    place: u32,
    start: u32,
    end: u32,
}

impl Member {
    fn key(self, keys: &[u8]) -> &[u8] {
        &keys[self.start as usize..self.end as usize]
    }
}

impl ValueSet {
    /// The items that are not regular expressions. Of equal ones, the first stays.
    pub(super) fn new(items: &Arc<Vec<Value>>, context: &Context) -> Result<Self> {
        let most_planned =
            context.request.reservation().spare_bytes() / PLAN_DIVISOR / PLANNED_BYTES;
        let is_long = items.len() > most_planned.max(SLICE_VALUES);
        let planned = if is_long { SLICE_VALUES } else { items.len() };
        context.count(items.len() * size_of::<Member>() + planned * PLANNED_BYTES)?;
        let set = Self::of(items.clone(), &context.collation, is_long)?;
        context.count(set.0.keys.len())?;
        Ok(set)
    }

    fn of(items: Arc<Vec<Value>>, collation: &Collation, is_long: bool) -> Result<Self> {
        let (mut keys, mut members) = (Vec::new(), Vec::with_capacity(items.len()));
        for (item, place) in items.iter().zip(0..).filter(|it| !matches!(it.0, Value::Regex(_))) {
            let start = keys.len() as u32;
            key::append(item, collation, &mut keys);
            let end = u32::try_from(keys.len()).map_err(|_| {
                crate::error!(crate::code::BAD_VALUE, "the values of $in take more than 4 GiB")
            })?;
            members.push(Member { place, start, end });
        }
        members.sort_unstable_by(|a, b| (a.key(&keys), a.place).cmp(&(b.key(&keys), b.place)));
        members.dedup_by(|later, first| later.key(&keys) == first.key(&keys));
        Ok(Self(Arc::new(Contents { items, keys, members, is_long })))
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        self.0.members.binary_search_by(|member| member.key(&self.0.keys).cmp(key)).is_ok()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.members.len()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        self.0.members.iter().map(|member| &self.0.items[member.place as usize])
    }

    /// Whether it has too many values to plan at once. Its [slices](Self::slice) have not.
    pub(crate) fn is_long(&self) -> bool {
        self.0.is_long
    }

    /// One of the sets that together make up this one, counting from 0, unless there are no more.
    pub(crate) fn slice(&self, number: usize, collation: &Collation) -> Result<Option<Self>> {
        let Some(members) = self.0.members.chunks(SLICE_VALUES).nth(number) else {
            return Ok(None);
        };
        let items = members.iter().map(|member| self.0.items[member.place as usize].clone());
        Self::of(Arc::new(items.collect()), collation, false).map(Some)
    }
}
