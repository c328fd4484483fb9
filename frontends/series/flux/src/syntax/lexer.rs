//! Cuts a script into tokens.
//!
//! A string becomes `"`, its pieces of text and `${ ... }` in turn, and `"`, so that interpolation
//! needs no recursion here. A `/` starts a regular expression unless it follows an operand.

use trefoil_common::parsed::pattern_bytes;
use trefoil_engine::Reservation;
use trefoil_series::Pattern;

use crate::error::{bail, invalid};
use crate::runtime::Value;
use crate::time::Duration;
use crate::{Position, Result};

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 28] = [
    "|>", "=>", "<-", "==", "!=", "<=", ">=", "=~", "!~", "(", ")", "[", "]", "{", "}", ",", ":",
    ".", "=", "<", ">", "+", "-", "*", "/", "%", "^", "\"",
];
const KEYWORDS: [&str; 13] = [
    "and", "or", "not", "exists", "if", "then", "else", "import", "package", "option", "return",
    "builtin", "testcase",
];

#[derive(Clone)]
pub(super) enum Token<'a> {
    /// Punctuation or a keyword.
    Symbol(&'static str),
    Identifier(&'a str),
    Literal(Value),
    /// A piece of a string.
    Text(String),
    End,
}

/// `memory` grows by about what its regular expressions take.
pub(super) fn tokenize<'a>(
    source: &'a str,
    mut memory: Option<&mut Reservation>,
) -> Result<Vec<(Token<'a>, Position)>> {
    let rest = source.strip_prefix('\u{feff}').unwrap_or(source);
    let position = Position { line: 1, column: 1 };
    let mut lexer =
        Lexer { rest, position, tokens: Vec::new(), braces: Vec::new(), in_string: false };
    loop {
        if !lexer.in_string {
            lexer.skip_blanks();
        }
        let position = lexer.position;
        let token = if lexer.in_string { lexer.string_piece() } else { lexer.token() };
        let token = token.map_err(|error| error.at(position))?;
        if let (Token::Literal(Value::Regex(pattern)), Some(memory)) = (&token, &mut memory) {
            memory.grow_parsed(pattern_bytes(pattern.as_str()))?;
        }
        let ended = matches!(token, Token::End);
        lexer.tokens.push((token, position));
        if ended {
            return Ok(lexer.tokens);
        }
    }
}

/// The bytes of `source` that say `option name = {...}`.
pub(crate) fn find_option(source: &str, name: &str) -> Result<Option<std::ops::Range<usize>>> {
    let tokens = tokenize(source, None)?;
    let starts_option = |window: &[(Token, Position)]| matches!(window, [(Token::Symbol("option"), _), (Token::Identifier(found), _)] if *found == name);
    let Some(first) = tokens.windows(2).position(starts_option) else { return Ok(None) };
    let mut open = 0;
    let last = tokens[first..].iter().find(|(token, _)| {
        open += i32::from(matches!(token, Token::Symbol("{" | "${")));
        open -= i32::from(matches!(token, Token::Symbol("}")));
        open == 0 && matches!(token, Token::Symbol("}"))
    });
    let offset = |position: Position| {
        let script = source.trim_start_matches('\u{feff}');
        let lines = script.split_inclusive('\n').take(position.line as usize - 1);
        let line_start = source.len() - script.len() + lines.map(str::len).sum::<usize>();
        let before = source[line_start..].chars().take(position.column as usize - 1);
        line_start + before.map(char::len_utf8).sum::<usize>()
    };
    Ok(last.map(|(_, end)| offset(tokens[first].1)..offset(*end) + 1))
}

struct Lexer<'a> {
    rest: &'a str,
    position: Position,
    tokens: Vec<(Token<'a>, Position)>,
    /// For each open brace, whether closing it goes back into a string.
    braces: Vec<bool>,
    in_string: bool,
}

impl<'a> Lexer<'a> {
    fn advance(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        for character in taken.chars() {
            self.position.column += 1;
            if character == '\n' {
                self.position = Position { line: self.position.line + 1, column: 1 };
            }
        }
        taken
    }

    fn length_while(&self, from: usize, wanted: impl Fn(char) -> bool) -> usize {
        self.rest[from..].find(|next| !wanted(next)).map_or(self.rest.len(), |at| from + at)
    }

    fn skip_blanks(&mut self) {
        loop {
            self.advance(self.length_while(0, char::is_whitespace));
            if !self.rest.starts_with("//") {
                return;
            }
            self.advance(self.length_while(0, |next| next != '\n'));
        }
    }

    fn follows_operand(&self) -> bool {
        self.tokens.last().is_some_and(|(token, _)| match token {
            Token::Symbol(symbol) => matches!(*symbol, ")" | "]" | "}" | "\""),
            _ => true,
        })
    }

    fn token(&mut self) -> Result<Token<'a>> {
        let Some(first) = self.rest.chars().next() else { return Ok(Token::End) };
        if first.is_alphabetic() || first == '_' {
            let word = self.advance(self.length_while(0, |it| it.is_alphanumeric() || it == '_'));
            let keyword = KEYWORDS.iter().find(|keyword| **keyword == word);
            return Ok(keyword.map_or(Token::Identifier(word), |keyword| Token::Symbol(keyword)));
        }
        if matches!(self.rest.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
            return self.number().map(Token::Literal);
        }
        if first == '/' && !self.follows_operand() {
            return self.pattern().map(Token::Literal);
        }
        // `x<-1` compares; `<-` is a token only where a default value belongs.
        let fits =
            |it: &&str| self.rest.starts_with(*it) && !(*it == "<-" && self.follows_operand());
        let Some(symbol) = SYMBOLS.into_iter().find(fits) else {
            bail!("unexpected character {first:?}");
        };
        self.advance(symbol.len());
        match symbol {
            "\"" => self.in_string = true,
            "{" => self.braces.push(false),
            "}" => self.in_string = self.braces.pop() == Some(true),
            _ => {}
        }
        Ok(Token::Symbol(symbol))
    }

    fn number(&mut self) -> Result<Value> {
        let digits = self.length_while(0, |next| next.is_ascii_digit());
        if has_shape(self.rest, "0000-00-00") {
            let text = self.advance(self.time_length());
            let time = parse_time(text);
            return time.map(Value::Time).ok_or_else(|| invalid!("invalid time {text}"));
        }
        if self.rest[digits..].starts_with(char::is_alphabetic) {
            let text = self.advance(self.length_while(0, char::is_alphanumeric));
            return Ok(Value::Duration(text.parse::<Duration>()?));
        }
        if self.rest[digits..].starts_with('.') {
            let text = self.advance(self.length_while(digits + 1, |next| next.is_ascii_digit()));
            return text.parse().map(Value::Float).map_err(|_| invalid!("invalid number {text}"));
        }
        let text = self.advance(digits);
        text.parse().map(Value::Int).map_err(|_| invalid!("the integer {text} is out of range"))
    }

    fn time_length(&self) -> usize {
        if !has_shape(self.rest, "0000-00-00T00:00:00") {
            return "0000-00-00".len();
        }
        let length =
            self.length_while("0000-00-00T00:00:00".len(), |it| it == '.' || it.is_ascii_digit());
        let zone =
            ["Z", "+00:00", "-00:00"].into_iter().find(|it| has_shape(&self.rest[length..], it));
        length + zone.map_or(0, str::len)
    }

    fn pattern(&mut self) -> Result<Value> {
        let mut source = String::new();
        let mut characters = self.rest.char_indices().skip(1);
        while let Some((at, character)) = characters.next() {
            match character {
                '\n' => break,
                '/' => {
                    self.advance(at + 1);
                    return Ok(Value::Regex(Pattern::new(&source)?.into()));
                }
                '\\' => match characters.next() {
                    Some((_, '/')) => source.push('/'),
                    Some((_, escaped)) => source.extend(['\\', escaped]),
                    None => break,
                },
                _ => source.push(character),
            }
        }
        bail!("the regular expression is not closed")
    }

    fn string_piece(&mut self) -> Result<Token<'a>> {
        if let Some(symbol) = ["\"", "${"].into_iter().find(|it| self.rest.starts_with(it)) {
            self.advance(symbol.len());
            self.braces.extend((symbol == "${").then_some(true));
            self.in_string = false;
            return Ok(Token::Symbol(symbol));
        }
        let mut text = Vec::new();
        let mut rest = self.rest.as_bytes();
        loop {
            let (byte, length) = match *rest {
                [] => bail!("the string is not closed"),
                [b'"', ..] | [b'$', b'{', ..] => break,
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', plain @ (b'\\' | b'"' | b'$'), ..] => (plain, 2),
                [b'\\', b'x', high, low, ..] => {
                    let digits = char::from(high).to_digit(16).zip(char::from(low).to_digit(16));
                    let (high, low) = digits.ok_or_else(|| invalid!("invalid \\x escape"))?;
                    ((high * 16 + low) as u8, 4)
                }
                [b'\\', ..] => bail!("invalid escape in string; write a backslash as \\\\"),
                [plain, ..] => (plain, 1),
            };
            text.push(byte);
            rest = &rest[length..];
        }
        self.advance(self.rest.len() - rest.len());
        String::from_utf8(text).map(Token::Text).map_err(|_| invalid!("the string is not UTF-8"))
    }
}

/// Whether `text` starts like `shape`, in which `0` stands for any digit.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || wanted == b'0' && byte.is_ascii_digit();
    text.len() >= shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

/// Reads RFC 3339, or a date alone as midnight UTC. A time outside 1677 to 2262 becomes the
/// nearer of those, since scripts write `0001-01-01` to mean "from the beginning".
pub fn parse_time(text: &str) -> Option<i64> {
    let whole = if text.contains('T') { text.into() } else { format!("{text}T00:00:00Z") };
    let local: jiff::civil::DateTime = whole.trim_end_matches('Z').parse().ok()?;
    match local.year() {
        ..1677 => Some(i64::MIN),
        2263.. => Some(i64::MAX),
        _ => Some(crate::time::clamp(whole.parse::<jiff::Timestamp>().ok()?.as_nanosecond())),
    }
}
