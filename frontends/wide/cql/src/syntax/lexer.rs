//! Cutting CQL text into tokens.

use trefoil_wide::{Error, Result, require};

use super::ast::LiteralKind;

/// Longer symbols first, so that they win.
const SYMBOLS: [&str; 26] = [
    "<=", ">=", "!=", "+=", "-=", "..", "(", ")", ",", "=", "?", ";", ".", "*", "<", ">", "[", "]",
    "{", "}", ":", "+", "-", "/", "%", "@",
];
const UUID_SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
const ISO_DURATION_SHAPE: &[u8] = b"P9999-99-99T99:99:99";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    QuotedName,
    Literal(LiteralKind),
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// As written, quotes included.
    pub text: &'a str,
    pub offset: usize,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    pub(super) fn is(&self, spelling: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(spelling)
    }

    /// The text of a literal, without its quotes.
    pub(super) fn content(&self) -> String {
        match self.text.as_bytes() {
            [b'$', ..] => self.text[2..self.text.len() - 2].to_owned(),
            [b'\'', ..] => self.text[1..self.text.len() - 1].replace("''", "'"),
            _ => self.text.to_owned(),
        }
    }
}

/// A syntax error that names the line and column of `offset`.
pub(super) fn error_at(source: &str, offset: usize, message: &str) -> Error {
    let before = &source[..offset];
    let column = before.rsplit('\n').next().map_or(0, |line| line.chars().count());
    Error::Syntax(format!("line {}:{column} {message}", before.matches('\n').count() + 1))
}

/// All tokens of `source`, ending with [`Kind::End`].
pub(super) fn tokenize(source: &str, most: usize) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start_matches('\u{feff}');
    loop {
        rest = rest.trim_ascii_start();
        let offset = source.len() - rest.len();
        if rest.starts_with("--") || rest.starts_with("//") {
            rest = rest.split_once(['\n', '\r']).map_or("", |(_, after)| after);
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment
                .split_once("*/")
                .ok_or_else(|| error_at(source, offset, "this comment never ends"))?
                .1;
        } else {
            let (kind, length) = next(rest).map_err(|message| error_at(source, offset, message))?;
            tokens.push(Token { kind, text: &rest[..length], offset });
            if kind == Kind::End {
                return Ok(tokens);
            }
            require!(
                tokens.len() <= most,
                "the statement has more than {most} words, values and symbols"
            );
            rest = &rest[length..];
        }
    }
}

fn next(rest: &str) -> Result<(Kind, usize), &'static str> {
    let bytes = rest.as_bytes();
    let literal = |kind, length| Ok((Kind::Literal(kind), length));
    match bytes {
        [] => Ok((Kind::End, 0)),
        [b'\'', ..] => literal(LiteralKind::String, quoted(bytes).ok_or("this string never ends")?),
        [b'$', b'$', ..] => {
            literal(LiteralKind::String, rest[2..].find("$$").ok_or("this string never ends")? + 4)
        }
        [b'"', ..] => Ok((
            Kind::QuotedName,
            quoted(bytes).filter(|length| *length > 2).ok_or("this name is empty or never ends")?,
        )),
        _ if has_shape(bytes, UUID_SHAPE) => literal(LiteralKind::Uuid, UUID_SHAPE.len()),
        _ if has_shape(bytes, ISO_DURATION_SHAPE) => {
            literal(LiteralKind::Duration, ISO_DURATION_SHAPE.len())
        }
        [b'0', b'x' | b'X', ..] => literal(LiteralKind::Blob, run(bytes, 2, u8::is_ascii_hexdigit)),
        [b'0'..=b'9', ..] => Ok(number(rest)),
        [first, ..] if first.is_ascii_alphabetic() => {
            Ok((Kind::Word, run(bytes, 0, |byte| byte.is_ascii_alphanumeric() || *byte == b'_')))
        }
        _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => Ok((Kind::Symbol, symbol.len())),
            None => Err("unexpected character"),
        },
    }
}

/// Where the run of matching bytes that begins at `start` ends.
fn run(bytes: &[u8], start: usize, matches: impl Fn(&u8) -> bool) -> usize {
    start + bytes[start..].iter().take_while(|byte| matches(byte)).count()
}

/// The length of quoted text, in which a doubled quote stands for one.
fn quoted(bytes: &[u8]) -> Option<usize> {
    let mut end = 0;
    while bytes.get(end) == bytes.first() {
        end += 2 + bytes[end + 1..].iter().position(|byte| *byte == bytes[0])?;
    }
    Some(end)
}

fn has_shape(bytes: &[u8], shape: &[u8]) -> bool {
    bytes.len() >= shape.len()
        && shape.iter().zip(bytes).all(|(wanted, byte)| match wanted {
            b'x' => byte.is_ascii_hexdigit(),
            b'9' => byte.is_ascii_digit(),
            _ => wanted == byte,
        })
}

fn number(rest: &str) -> (Kind, usize) {
    let bytes = rest.as_bytes();
    let whole = run(bytes, 0, u8::is_ascii_digit);
    // Two dots make a slice, as in `[1..5]`.
    let has_point = rest[whole..].starts_with('.') && !rest[whole..].starts_with("..");
    let mantissa = if has_point { run(bytes, whole + 1, u8::is_ascii_digit) } else { whole };
    let end = match bytes[mantissa..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] => {
            run(bytes, mantissa + 2, u8::is_ascii_digit)
        }
        _ => mantissa,
    };
    if end > whole {
        return (Kind::Literal(LiteralKind::Float), end);
    }
    let word = rest
        .find(|symbol: char| !symbol.is_ascii_alphanumeric() && symbol != 'µ')
        .unwrap_or(rest.len());
    let is_unit = |unit: &str| {
        ["", "y", "mo", "w", "d", "h", "m", "s", "ms", "us", "µs", "ns"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(unit))
    };
    if word > whole && rest[..word].split(|symbol: char| symbol.is_ascii_digit()).all(is_unit) {
        (Kind::Literal(LiteralKind::Duration), word)
    } else {
        (Kind::Literal(LiteralKind::Integer), whole)
    }
}
