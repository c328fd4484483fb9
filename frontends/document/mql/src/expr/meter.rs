//! The memory that one evaluation holds in its intermediate values.
//!
//! An operator that can make far more than it is given says so first. Any other is counted when it returns. What its
//! arguments took then stops counting, except for as much as its result could still hold.

use std::cell::{Cell, RefCell};

use trefoil_engine::Reservation;

use crate::{Context, Result, Value};

/// Up to this many bytes are neither reserved nor measured exactly.
const FEW_BYTES: usize = 32 << 10;

pub(crate) struct Meter<'a> {
    pub(super) context: &'a Context,
    held: Cell<usize>,
    /// It keeps the most that was held, so that a loop does not go to the pool at each step.
    reservation: RefCell<Option<Reservation>>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(context: &'a Context) -> Self {
        Self { context, held: Cell::new(0), reservation: RefCell::new(None) }
    }

    pub(super) fn held(&self) -> usize {
        self.held.get()
    }

    pub(super) fn add(&self, bytes: usize) -> Result<()> {
        self.set(self.held().saturating_add(bytes))
    }

    #[inline]
    pub(super) fn set(&self, bytes: usize) -> Result<()> {
        if bytes > FEW_BYTES {
            let mut reservation = self.reservation.borrow_mut();
            let reservation = reservation.get_or_insert_with(|| self.context.request.reservation());
            reservation.grow(bytes.saturating_sub(reservation.bytes()))?;
        }
        self.held.set(bytes);
        Ok(())
    }

    /// Of all that was made since it held `before`, only `result` is left.
    #[inline]
    pub(super) fn settle(&self, before: usize, result: &Value) -> Result<()> {
        let most = self.held() - before + result.shallow_memory();
        let is_exact = most > FEW_BYTES || !matches!(result, Value::Array(_) | Value::Doc(_));
        self.set(before + if is_exact { result.memory_up_to(most) } else { most })
    }
}
