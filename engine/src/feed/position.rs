//! A place in the feed.

use std::fmt;
use std::str::FromStr;

use crate::{Direction, Key, KeyRange, ObjectId, Timestamp, Transaction, queue};

const VERSION: &str = "01";
const DIGITS: usize = 16;

/// The place just after one commit. Positions of one feed sort in commit order, and so does their text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub(super) commit: u64,
    pub(super) time: Timestamp,
}

/// The text is not one that a [`Position`] printed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a position in a change feed")]
#[non_exhaustive]
pub struct ParsePositionError;

impl Position {
    /// When its commit was asked for, or the feed was switched on.
    #[doc(hidden)]
    pub fn time(self) -> Timestamp {
        self.time
    }

    /// The key of the commit's first piece.
    pub(super) fn key(self, feed: ObjectId) -> Key {
        queue::commit_prefix(feed, self.commit).with(0_u64)
    }
}

/// About when a commit was made, though it may bear a time that the clock has taken back.
pub(super) fn true_time(tx: &Transaction, time: Timestamp) -> Timestamp {
    match tx.setback() {
        Some(setback) if time > tx.now() && setback.times().contains(&time) => {
            setback.wrong_since()
        }
        _ => time,
    }
}

/// The keys of the commits that come after `commit`.
pub(super) fn keys_after(feed: ObjectId, commit: u64) -> KeyRange {
    let last_piece = queue::commit_prefix(feed, commit).with(u64::MAX);
    queue::range(feed).after(&last_piece, Direction::Ascending)
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{VERSION}{:016X}{:016X}", self.commit, self.time.micros())
    }
}

impl FromStr for Position {
    type Err = ParsePositionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_whole = |digits: &&str| {
            digits.len() == 2 * DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let digits = text.strip_prefix(VERSION).filter(is_whole).ok_or(ParsePositionError)?;
        let number = |digits| u64::from_str_radix(digits, 16).map_err(|_| ParsePositionError);
        let (commit, time) = digits.split_at(DIGITS);
        Ok(Self {
            commit: number(commit)?,
            time: Timestamp::from_micros(number(time)?.cast_signed()),
        })
    }
}
