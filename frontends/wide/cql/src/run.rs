//! What one execution of a statement works with: its transaction, its bound values and the clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use trefoil_engine::{Reservation, Transaction};
use trefoil_wide::value::{self, Input, composite, temporal};
use trefoil_wide::{Error, Result, Value, invalid, require};

use crate::Spec;

/// Write times that are handed out quickly run ahead of the clock, but never this far.
const LONGEST_LEAD_MICROS: i64 = 500_000;
/// What an element of a bound value takes while it is checked, sorted and made into a change.
const PART_BYTES: usize = 128;

/// The value given for one bind marker.
#[derive(Clone, Debug)]
pub enum Param {
    /// Deletes what it is assigned to.
    Null,
    /// Leaves what it is assigned to alone.
    Unset,
    /// A value in wire form, yet to be checked against the marker's type.
    Value(Value),
    /// A Rust value, yet to be converted.
    Input(Input),
}

/// Hands out write times that follow the database's clock and never repeat.
pub(crate) struct Stamps {
    last: AtomicI64,
    /// The last half of this process's time-based UUIDs.
    clock_and_node: u64,
}

impl Default for Stamps {
    fn default() -> Stamps {
        // The multicast bit marks a node id as random.
        let clock_and_node = uuid::Uuid::new_v4().as_u64_pair().1 | (1 << 40);
        Stamps { last: AtomicI64::new(i64::MIN), clock_and_node }
    }
}

pub(crate) struct Run {
    pub tx: Transaction,
    /// Nothing for an unset marker.
    values: Vec<Option<Option<Value>>>,
    stamps: Arc<Stamps>,
}

impl Run {
    /// Checks each value against its marker. `memory` grows by what their elements will take.
    pub(crate) fn new(
        tx: &Transaction,
        stamps: &Arc<Stamps>,
        markers: &[Spec],
        params: &[Param],
        memory: &mut Reservation,
    ) -> Result<Run> {
        require!(
            markers.len() == params.len(),
            "the statement has {} bind markers, but got {} values",
            markers.len(),
            params.len()
        );
        let bind = |(marker, param): (&Spec, &Param)| {
            let bound = match param {
                Param::Unset => return Ok(None),
                Param::Null => Ok(None),
                Param::Value(bytes) => {
                    let (own, inner) = composite::count_parts(&marker.ty, bytes);
                    memory.grow_parsed((own + inner) * PART_BYTES)?;
                    let checked = value::checked(&marker.ty, bytes.clone());
                    let opened_again = if marker.ty.is_collection() { own } else { 0 };
                    memory.shrink((own + inner - opened_again) * PART_BYTES);
                    checked.map(Some)
                }
                Param::Input(input) => input.to_value(&marker.ty),
            };
            bound.map(Some).map_err(about(&marker.name))
        };
        Ok(Run {
            tx: tx.clone(),
            values: markers.iter().zip(params).map(bind).collect::<Result<_>>()?,
            stamps: stamps.clone(),
        })
    }

    pub(crate) fn marker(&self, index: usize) -> Option<&Option<Value>> {
        self.values.get(index)?.as_ref()
    }

    pub(crate) fn now_millis(&self) -> i64 {
        self.tx.now().millis()
    }

    /// Drawn after the snapshot was taken, so it is later than any this server gave to a write that is visible,
    /// unless the clock has been set back since.
    pub(crate) fn new_timestamp(&self) -> i64 {
        let now = self.tx.now().micros();
        let latest = match self.tx.setback() {
            Some(_) => self.tx.engine().now().micros() + LONGEST_LEAD_MICROS,
            None => i64::MAX,
        };
        let next = |last| if (now..latest).contains(&last) { last + 1 } else { now };
        next(self.stamps.last.update(Ordering::Relaxed, Ordering::Relaxed, next))
    }

    pub(crate) fn new_timeuuid(&self) -> Value {
        temporal::timeuuid(self.new_timestamp().wrapping_mul(10), self.stamps.clock_and_node)
    }
}

/// Names the column or marker that a bad value was meant for.
pub(crate) fn about(name: &str) -> impl Fn(Error) -> Error {
    move |cause| if let Error::Invalid(cause) = cause { invalid!("{name}: {cause}") } else { cause }
}
