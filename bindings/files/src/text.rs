//! Small helpers for text.

use regex::Regex;

/// Compiles a pattern that is a constant.
#[expect(clippy::unwrap_used, reason = "the patterns are constants")]
pub fn pattern(text: &'static str) -> Regex {
    Regex::new(text).unwrap()
}

/// `1 row`, `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Control characters are spelt out, so stored text cannot drive the terminal.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// The start of `text`, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    text.char_indices()
        .nth(60)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
