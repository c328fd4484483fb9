//! Aggregates by more groups than memory holds, such as the last value of each of a million devices.
//!
//! Each series is aggregated by itself, and its partial results go through the external sorter under its group's key.
//! They come out group by group, and are combined then.

use serde::{Deserialize, Serialize};
use trefoil_common::sort::{Cursor, Sorter};
use trefoil_engine::{Error as EngineError, Request};
use trefoil_series::{FieldValue, TimeRange};

use super::group::{Group, Member};
use super::partials::Partial;
use super::plan::Plan;
use crate::Result;
use crate::term::Value;

/// What one series adds to its group, for each call.
type Share = Vec<Vec<Partial<Spilled>>>;

#[derive(Serialize, Deserialize)]
enum Spilled {
    Null,
    Float(f64),
    Integer(i64),
    Unsigned(u64),
    String(String),
    Boolean(bool),
}

impl Plan {
    /// As [`Plan::groups`], for a plan that reads stored series in turn.
    pub(super) fn spilled_groups(
        &self,
        range: TimeRange,
        request: &Request,
    ) -> Result<impl Iterator<Item = Result<Group<'_>>> + use<'_>> {
        let mut shares = self.sort_shares(range, request)?;
        let mut rank_bytes = 0;
        if self.descending || self.series_page.positions() != (0..usize::MAX) {
            (shares, rank_bytes) = (self.arrange(shares, request)?, size_of::<u64>());
        }
        Ok(std::iter::from_fn(move || self.next_group(&mut shares, rank_bytes).transpose()))
    }

    fn sort_shares(&self, range: TimeRange, request: &Request) -> Result<Cursor> {
        let mut sorter = Sorter::new(request);
        for source in &self.stored {
            for series in source.scan(self, range, &[])? {
                let (member, mut share) = (Member::Stored(series?), Share::new());
                for mut windows in self.begin_calls()? {
                    windows.add_member(&member, request)?;
                    share.push(windows.into_partials().map(|it| it.map(spill)).collect());
                }
                let tags = self.dimensions.iter().map(|key| member.tag(key).unwrap_or_default());
                let encoded = rmp_serde::to_vec(&share).map_err(EngineError::front_end)?;
                sorter.push(&group_key(&source.measurement, tags), &encoded)?;
            }
        }
        Ok(sorter.drain()?)
    }

    /// Keeps the groups that `SLIMIT` and `SOFFSET` ask for, in the order of the result. Each key gets its rank before it.
    fn arrange(&self, shares: Cursor, request: &Request) -> Result<Cursor> {
        let (mut sorter, mut last_key) = (Sorter::new(request), Vec::new());
        let (mut number, mut place_in_measurement) = (0, 0);
        for entry in shares {
            request.step()?;
            let (key, share) = entry?;
            if key != last_key {
                let goes_on = measurement_of(&key) == measurement_of(&last_key);
                place_in_measurement = if goes_on { place_in_measurement + 1 } else { 0 };
                (number, last_key) = (number + 1, key);
            }
            if self.series_page.positions().contains(&place_in_measurement) {
                let rank = u64::to_be_bytes(if self.descending { !number } else { number });
                sorter.push(&[&rank[..], &last_key].concat(), &share)?;
            }
        }
        Ok(sorter.drain()?)
    }

    fn next_group(&self, shares: &mut Cursor, rank_bytes: usize) -> Result<Option<Group<'_>>> {
        let Some(key) = shares.key()?.map(<[u8]>::to_vec) else { return Ok(None) };
        let mut names = names_in(key.get(rank_bytes..).unwrap_or_default());
        let (measurement, tags) = (names.next().unwrap_or_default(), names.collect());
        let mut group = Group { measurement, tags, begun: self.begin_calls()?, ..Group::default() };
        while let Some(encoded) = shares.next_under(&key)? {
            let share: Share = rmp_serde::from_slice(encoded).map_err(EngineError::front_end)?;
            for (windows, partials) in group.begun.iter_mut().zip(share) {
                partials.into_iter().try_for_each(|it| windows.combine(it.map(restore)))?;
            }
        }
        Ok(Some(group))
    }
}

/// Keys sort as their names do. No byte of UTF-8 is 255, so each can move up and leave zero to end a name.
fn group_key<'a>(measurement: &'a str, tags: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let names = std::iter::once(measurement).chain(tags);
    names.flat_map(|name| name.bytes().map(|byte| byte + 1).chain([0])).collect()
}

fn names_in(key: &[u8]) -> impl Iterator<Item = String> {
    key.split_inclusive(|&byte| byte == 0).map(|name| {
        let bytes = Vec::from_iter(name.iter().filter_map(|byte| byte.checked_sub(1)));
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

fn measurement_of(key: &[u8]) -> Option<&[u8]> {
    key.split_inclusive(|&byte| byte == 0).next()
}

fn spill(value: Value) -> Spilled {
    match value {
        None => Spilled::Null,
        Some(FieldValue::Float(number)) => Spilled::Float(number),
        Some(FieldValue::Integer(number)) => Spilled::Integer(number),
        Some(FieldValue::Unsigned(number)) => Spilled::Unsigned(number),
        Some(FieldValue::String(text)) => Spilled::String(text.to_string()),
        Some(FieldValue::Boolean(truth)) => Spilled::Boolean(truth),
    }
}

fn restore(value: Spilled) -> Value {
    match value {
        Spilled::Null => None,
        Spilled::Float(number) => Some(number.into()),
        Spilled::Integer(number) => Some(number.into()),
        Spilled::Unsigned(number) => Some(number.into()),
        Spilled::String(text) => Some(text.into()),
        Spilled::Boolean(truth) => Some(truth.into()),
    }
}
