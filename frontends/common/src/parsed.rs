//! About how much memory a text takes once it is parsed, found without parsing it.

/// A word or a symbol: its token, its node, and that node's part of a plan.
pub const TOKEN_BYTES: usize = 160;
/// A JSON value in a vector that has just doubled, or a member's name.
const JSON_VALUE_BYTES: usize = 128;
/// The least that a JSON array or object allocates.
const JSON_CONTAINER_BYTES: usize = 512;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_counts_its_words_and_symbols_however_long_they_are() {
        assert_eq!(statement_bytes("f(a_b, 'ünï') ".as_bytes()), 5 * TOKEN_BYTES);
        assert_eq!(statement_bytes(&[b'x'; 10_000]), TOKEN_BYTES);
    }

    #[test]
    fn json_counts_nothing_within_its_strings() {
        let counted = json_bytes(br#"{"a,\"]":["\\",1]}"#);
        assert_eq!(counted, 2 * JSON_VALUE_BYTES + 2 * JSON_CONTAINER_BYTES);
    }
}
