//! Looks through a data frame for rows that would [overwrite each other](trefoil_session::overwrites).

use std::io;

use pyo3::prelude::*;
use trefoil::ErrorKind;
use trefoil_common::Row;
use trefoil_session::overwrites::Overwrite;

use crate::failure::{Failure, Result};
use crate::values::{FrameColumn, frame_rows};

/// The numbers of the two rows, the columns that differ, the likely key, and whether those are static.
pub(crate) type Found = (u64, u64, Vec<String>, Option<String>, bool);

/// Gives `add` the rows before the first bad one, and returns what is wrong with that.
/// Each of `parts` is some columns and the number of their first row.
pub(crate) fn until_bad<T>(
    parts: &Bound<'_, PyAny>,
    convert: impl Fn(Row) -> Result<T>,
    mut add: impl FnMut(u64, T) -> io::Result<()>,
) -> Result<Option<Failure>> {
    for part in parts.try_iter()? {
        let (columns, first): (Vec<FrameColumn<'_>>, usize) = part?.extract()?;
        let rows = match frame_rows(columns, first) {
            Err(bad @ Failure::Database(..)) => return Ok(Some(bad)),
            rows => rows?,
        };
        for (row, number) in rows.into_iter().zip(first as u64..) {
            match convert(row) {
                Ok(converted) => add(number, converted).map_err(failure)?,
                Err(bad) => return Ok(Some(bad.at(format_args!("row {number}")))),
            }
        }
    }
    Ok(None)
}

/// A `bad` row is left for the write to report, unless there will be none: no option would get past it.
pub(crate) fn found(
    outcome: io::Result<Option<Overwrite>>,
    bad: Option<Failure>,
) -> Result<Option<Found>> {
    let Some(it) = outcome.map_err(failure)? else { return Ok(None) };
    bad.map_or(Ok(Some((it.earlier, it.later, it.columns, it.likely_key, it.is_static))), Err)
}

fn failure(cause: io::Error) -> Failure {
    Failure::Database(ErrorKind::Io, cause.to_string(), None)
}
