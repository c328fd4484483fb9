//! About how much memory a text takes once it is parsed or compiled, found without doing that.

/// A word or a symbol: its token, its node, and that node's part of a plan.
pub const TOKEN_BYTES: usize = 160;
/// A JSON value in a vector that has just doubled, or a member's name.
const JSON_VALUE_BYTES: usize = 128;
/// The least that a JSON array or object allocates.
const JSON_CONTAINER_BYTES: usize = 512;
/// What any compiled regular expression takes, and the most that its library lets one take.
const PATTERN_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=32 << 20;
/// What one place in a pattern compiles to, in both directions: a letter, a class, and a class of Unicode's.
const LETTER_BYTES: usize = 64;
const CLASS_BYTES: usize = 1 << 10;
const UNICODE_CLASS_BYTES: usize = 64 << 10;

/// For a statement in any of the languages. They quote differently, so the words within strings count too.
pub fn statement_bytes(text: &[u8]) -> usize {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
    // A pair of brackets counts once, and a pair of quotes by what it holds or by the symbol after it.
    let is_symbol = |byte: u8| byte.is_ascii_punctuation() && !b"([{\"'_".contains(&byte);
    let (mut tokens, mut was_in_word) = (0, false);
    for &byte in text {
        tokens += usize::from(is_symbol(byte) || is_in_word(byte) && !was_in_word);
        was_in_word = is_in_word(byte);
    }
    tokens * TOKEN_BYTES
}

/// For JSON that is read into a tree, beside the text of its strings.
pub fn json_bytes(text: &[u8]) -> usize {
    let (mut bytes, mut is_in_string, mut is_escaped) = (0, false, false);
    for &byte in text {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => is_escaped = byte == b'\\',
            b',' | b':' => bytes += JSON_VALUE_BYTES,
            b']' | b'}' => bytes += JSON_CONTAINER_BYTES,
            _ => {}
        }
    }
    bytes
}

/// For a regular expression. A counted repetition compiles to that many copies of what it repeats.
pub fn pattern_bytes(pattern: &str) -> usize {
    // The bytes so far, those of the last item, and those before each open group.
    let (mut total, mut last, mut groups) = (*PATTERN_BYTES.start(), 0_usize, Vec::new());
    let mut rest = pattern.as_bytes();
    while let Some(&byte) = rest.split_off_first() {
        last = match byte {
            b'(' => {
                groups.push(total);
                0
            }
            b')' => {
                last = total - groups.pop().unwrap_or(0);
                continue;
            }
            b'{' => {
                let length =
                    rest.iter().take_while(|it| it.is_ascii_digit() || **it == b',').count();
                let bounds = String::from_utf8_lossy(&rest[..length]);
                let copies = bounds.split(',').filter_map(|it| it.parse::<usize>().ok()).max();
                rest = &rest[length..];
                rest = rest.strip_prefix(b"}").unwrap_or(rest);
                let more = last.saturating_mul(copies.unwrap_or(0).saturating_sub(1));
                (total, last) = (total.saturating_add(more), last.saturating_add(more));
                continue;
            }
            b'[' => class_bytes(&mut rest),
            b'\\' => escape_bytes(&mut rest),
            b'.' => CLASS_BYTES,
            _ => LETTER_BYTES,
        };
        total = total.saturating_add(last);
    }
    total.min(*PATTERN_BYTES.end())
}

/// Takes what follows a `[`.
fn class_bytes(rest: &mut &[u8]) -> usize {
    let mut bytes = CLASS_BYTES;
    while let Some(&byte) = rest.split_off_first().filter(|byte| **byte != b']') {
        bytes += if byte == b'\\' { escape_bytes(rest) } else { LETTER_BYTES };
    }
    bytes
}

/// Takes what follows a backslash.
fn escape_bytes(rest: &mut &[u8]) -> usize {
    let letter = rest.split_off_first().copied();
    if matches!(letter, Some(b'p' | b'P' | b'x')) {
        // Its name or its code is no item, nor a count.
        let end =
            rest.starts_with(b"{").then(|| rest.iter().position(|&byte| byte == b'}')).flatten();
        *rest = rest.get(end.unwrap_or(0) + 1..).unwrap_or_default();
    }
    match letter {
        Some(b'p' | b'P') => UNICODE_CLASS_BYTES,
        Some(b'W' | b'S' | b'D') => CLASS_BYTES,
        _ => LETTER_BYTES,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_counts_its_words_and_symbols_however_long_they_are() {
        assert_eq!(statement_bytes("f(a_b, 'ünï') ".as_bytes()), 5 * TOKEN_BYTES);
        assert_eq!(statement_bytes(&[b'x'; 10_000]), TOKEN_BYTES);
    }

    #[test]
    fn a_pattern_counts_each_copy_of_what_it_repeats() {
        let own = |pattern| pattern_bytes(pattern) - PATTERN_BYTES.start();
        assert_eq!(own(r"a\{3\x{2028}"), 4 * LETTER_BYTES);
        assert_eq!(own("a(b.{2,3}){10}"), 11 * LETTER_BYTES + 30 * CLASS_BYTES);
        assert_eq!(own(r"\pL{5}\p{Greek}{2}"), 7 * UNICODE_CLASS_BYTES);
        assert_eq!(own(r"[\pL)]{2}"), 2 * (CLASS_BYTES + UNICODE_CLASS_BYTES + LETTER_BYTES));
        assert_eq!(pattern_bytes("(a{9999999999}{9999999999}))"), *PATTERN_BYTES.end());
    }

    #[test]
    fn json_counts_nothing_within_its_strings() {
        let counted = json_bytes(br#"{"a,\"]":["\\",1]}"#);
        assert_eq!(counted, 2 * JSON_VALUE_BYTES + 2 * JSON_CONTAINER_BYTES);
    }
}
