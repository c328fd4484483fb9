//! Takes off the apostrophes that an export has put before formulas.

use std::cell::Cell;
use std::rc::Rc;

use crate::console::{Console, note};
use crate::spreadsheet::unguarded;
use crate::text::{excerpt, visible};

pub(crate) struct Guards {
    console: Rc<dyn Console>,
    is_raw: bool,
    has_told: Cell<bool>,
}

impl Guards {
    pub(crate) fn new(console: &Rc<dyn Console>, is_raw: bool) -> Self {
        Self { console: Rc::clone(console), is_raw, has_told: false.into() }
    }

    /// The text without its apostrophe, if it has one. Another program may have meant it, so the first is told.
    pub(crate) fn remove<'a>(&self, cell: &'a str) -> Option<&'a str> {
        let text = unguarded(cell).filter(|_| !self.is_raw)?;
        if !self.has_told.replace(true) {
            let cell = visible(&excerpt(cell));
            note!(
                self.console,
                "took the apostrophe off {cell}, and off any other formula; --raw does not"
            );
        }
        Some(text)
    }
}
