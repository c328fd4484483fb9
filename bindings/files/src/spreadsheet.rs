//! CSV cells that a spreadsheet shows as text, and that an import reads back unchanged.
//!
//! What a spreadsheet would run as a formula gets an apostrophe before it. So does a formula that has
//! apostrophes already, so that taking one off always gives the text back: `=1` is `'=1`, and `'=1` is `''=1`.

use std::borrow::Cow;

/// Whether `text` gets an apostrophe.
pub(crate) fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let starts_so =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    starts_so && !text.parse().is_ok_and(f64::is_finite)
}

pub(crate) fn guarded(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// The text that [`guarded`] made `cell` of, if it changed any.
pub(crate) fn unguarded(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|text| needs_guard(text))
}

/// Quotes tell a blank text from no value. And a reader may split at any of the usual separators, and take
/// what follows for a formula.
pub(crate) fn needs_quotes(text: &str) -> bool {
    text.trim().is_empty() || text.contains([',', ';', '\t', '|', '"', '\r', '\n'])
}

pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

/// `text` as a cell, with the apostrophe and the quotes that it needs.
pub fn cell(text: &str) -> Cow<'_, str> {
    let text = guarded(text);
    if needs_quotes(&text) { quoted(&text).into() } else { text }
}
