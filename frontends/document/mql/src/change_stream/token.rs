//! Resume tokens. Their text sorts in the order of their events.

use trefoil_engine::feed::Position;

use crate::{Doc, Result, code, doc, error};

/// Hexadecimal digits after the position: eight for `skip`, two for `phase`.
const SUFFIX_DIGITS: usize = 10;

/// The place after one event.
#[derive(Clone, Copy)]
pub(super) struct Token {
    /// The last commit that was read to its end.
    pub(super) position: Position,
    /// How many events of the next commit were read.
    pub(super) skip: usize,
    pub(super) phase: Phase,
}

/// An event that ends a stream is followed by an `invalidate`, which is not stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Open,
    /// The `invalidate` comes next.
    Ending,
    /// This is the token of the `invalidate`.
    Ended,
}

impl Token {
    pub(super) fn after(position: Position) -> Self {
        Self { position, skip: 0, phase: Phase::Open }
    }

    pub(super) fn to_doc(self) -> Doc {
        doc! { "_data": format!("{}{:08X}{:02X}", self.position, self.skip, self.phase as u8) }
    }

    pub(super) fn parse(token: &Doc) -> Result<Self> {
        let read = |text: &str| {
            let (position, suffix) =
                text.split_at_checked(text.len().checked_sub(SUFFIX_DIGITS)?)?;
            let suffix = u64::from_str_radix(suffix, 16).ok()?;
            let phase = *[Phase::Open, Phase::Ending, Phase::Ended].get(suffix as u8 as usize)?;
            Some(Self { position: position.parse().ok()?, skip: (suffix >> 8) as usize, phase })
        };
        let parsed = token.get("_data").as_str().and_then(read);
        parsed.ok_or_else(|| {
            error!(code::FAILED_TO_PARSE, "{token} is not a resume token of Trefoil")
        })
    }
}
