//! Reading chains of calls, and the JavaScript literals that are their arguments.

use std::sync::Arc;

use super::constructors;
use super::variables::{Variables, member};
use crate::code::FAILED_TO_PARSE;
use crate::{Doc, Error, Result, Text, Value, error};

const MAX_NESTING: usize = 150;
/// A short statement could otherwise repeat a large variable until memory runs out.
const MAX_BYTES_FROM_VARIABLES: usize = 64 << 20;
const JAVASCRIPT: &str = "for while do if switch try function async await class load require";
pub(super) const USE_MONGOSH: &str = "for real JavaScript, connect mongosh to `trefoil serve`";

/// One step of `db.quakes.find({})`: a name, with arguments if it is called.
#[derive(Debug, PartialEq)]
pub(super) struct Link {
    pub(super) name: Text,
    pub(super) arguments: Option<Vec<Value>>,
}

pub(super) enum Sentence {
    /// It starts with `db`. `use x` and `show x` read as chains of two names.
    Chain(Vec<Link>),
    Value(Value),
}

pub(super) struct Reader<'a> {
    pub(super) variables: Variables,
    bytes_from_variables: usize,
    text: &'a str,
    rest: &'a str,
    now: i64,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str, now: i64) -> Self {
        let variables = Variables::default();
        Self { variables, bytes_from_variables: 0, text, rest: text, now, depth: 0 }
    }

    /// The next statement, and the variable that it sets.
    pub(super) fn statement(&mut self) -> Result<Option<(Option<Text>, Sentence)>> {
        while self.eat(";") {}
        if self.rest.is_empty() {
            return Ok(None);
        }
        let target = self.target()?;
        let start = self.rest;
        let plain = |name: &str| Link { name: name.into(), arguments: None };
        let sentence = match self.name().unwrap_or_default() {
            verb @ ("use" | "show") => {
                self.skip_space();
                let noun = self.take_while(|letter| !letter.is_whitespace() && letter != ';');
                Sentence::Chain(vec![plain(verb), plain(noun)])
            }
            "db" => {
                let mut chain = vec![plain("db")];
                while let Some(link) = self.link()? {
                    chain.push(link);
                }
                Sentence::Chain(chain)
            }
            _ => {
                self.rest = start;
                Sentence::Value(self.sum()?)
            }
        };
        // Whatever else is on the line would be taken for a statement of its own.
        self.skip_space();
        let read = &start[..start.len() - self.rest.len()];
        let has_ended = read[read.trim_end().len()..].contains('\n') || self.rest.is_empty();
        if !has_ended && !self.eat(";") {
            return Err(self.fault(format_args!("expected the statement to end; {USE_MONGOSH}")));
        }
        Ok(Some((target, sentence)))
    }

    /// Reads `var x =` or `x =`, if that comes next.
    fn target(&mut self) -> Result<Option<Text>> {
        let start = self.rest;
        let mut name = self.name().unwrap_or_default();
        if matches!(name, "var" | "let" | "const") {
            name = self.name()?;
            self.expect("=")?;
        } else if name.is_empty() || !self.eat("=") || self.rest.starts_with(['=', '>']) {
            self.rest = start;
            return Ok(None);
        }
        if name == "db" || name.starts_with(char::is_numeric) || constructors::is_known(name) {
            return Err(self.fault(format_args!("{name} cannot be a variable")));
        }
        Ok(Some(name.into()))
    }

    /// Reads `.name` or `[name]`, with its arguments if it is called.
    fn link(&mut self) -> Result<Option<Link>> {
        let name = if self.eat(".") {
            self.name()?.into()
        } else if self.eat("[") {
            match self.list("]", Self::sum)?.as_slice() {
                [Value::String(name)] => name.clone(),
                [Value::Int(position)] => position.to_string().into(),
                _ => return Err(self.fault("expected a string or a position in the brackets")),
            }
        } else {
            return Ok(None);
        };
        let arguments = self.eat("(").then(|| self.list(")", Self::sum)).transpose()?;
        Ok(Some(Link { name, arguments }))
    }

    fn fault(&self, problem: impl std::fmt::Display) -> Error {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let (line, column) = (
            before.split('\n').count(),
            before.chars().rev().take_while(|&letter| letter != '\n').count() + 1,
        );
        error!(FAILED_TO_PARSE, "line {line}, column {column}: {problem}")
    }

    fn skip_space(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let Some((_, end)) = [("//", "\n"), ("/*", "*/")]
                .into_iter()
                .find(|comment| self.rest.starts_with(comment.0))
            else {
                return;
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |parts| parts.1);
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.fault(format_args!("expected '{token}'"))) }
    }

    fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|letter| !wanted(letter)).unwrap_or(self.rest.len()));
        taken
    }

    fn name(&mut self) -> Result<&'a str> {
        self.skip_space();
        let name =
            self.take_while(|letter| letter.is_alphanumeric() || letter == '_' || letter == '$');
        if name.is_empty() { Err(self.fault("expected a name or a value")) } else { Ok(name) }
    }

    /// Comma-separated items up to `close`, with an optional last comma.
    fn list<T>(&mut self, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self.fault(format_args!("nested more than {MAX_NESTING} levels deep")));
        }
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.rest.starts_with(close) {
                return Err(self.fault(format_args!("expected ',' or '{close}'")));
            }
        }
        self.depth -= 1;
        Ok(items)
    }

    /// Numbers may be worked out, as in `expireAfterSeconds: 60 * 60`.
    fn sum(&mut self) -> Result<Value> {
        self.chain_of(["+", "-"], |reader| reader.chain_of(["*", "/"], Self::members))
    }

    fn chain_of(
        &mut self,
        operators: [&str; 2],
        operand: fn(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        let number = |value: &Value| {
            if let Value::Date(millis) = value { Some(*millis as f64) } else { value.as_f64() }
        };
        let mut result = operand(self)?;
        while let Some(operator) = operators.into_iter().find(|operator| self.eat(operator)) {
            let (left, right) = number(&result)
                .zip(number(&operand(self)?))
                .ok_or_else(|| self.fault("arithmetic needs numbers"))?;
            result = javascript_number(match operator {
                "+" => left + right,
                "-" => left - right,
                "*" => left * right,
                _ => left / right,
            });
        }
        Ok(result)
    }

    /// A value and what is taken from it, as in `order.items[0]` or `id.getTimestamp()`.
    fn members(&mut self) -> Result<Value> {
        let mut value = self.value()?;
        while let Some(link) = self.link()? {
            value = member(&value, &link).map_err(|problem| self.fault(problem))?;
        }
        Ok(value)
    }

    fn value(&mut self) -> Result<Value> {
        if self.eat("{") {
            return Ok(Doc::merging(self.list("}", Self::field)?).into());
        } else if self.eat("[") {
            return Ok(self.list("]", Self::sum)?.into());
        } else if self.eat("(") {
            return self.list(")", Self::sum)?.pop().ok_or_else(|| self.fault("expected a value"));
        }
        match self.rest.chars().next() {
            Some('"' | '\'' | '`') => Ok(self.string()?.into()),
            Some('/') => self.regex(),
            Some('0'..='9' | '-' | '+' | '.') => self.number(),
            _ => self.word(),
        }
    }

    fn field(&mut self) -> Result<(Text, Value)> {
        let name: Text = if self.rest.starts_with(['"', '\'']) {
            self.string()?.into()
        } else {
            self.name()?.into()
        };
        if self.rest.starts_with('.') || name.contains('\0') {
            return Err(
                self.fault("a field name with dots needs quotes, and none may hold a zero byte")
            );
        }
        self.expect(":")?;
        Ok((name, self.sum()?))
    }

    fn number(&mut self) -> Result<Value> {
        let mut previous = 'e';
        let text = self.take_while(|letter| {
            let sign_fits = matches!(std::mem::replace(&mut previous, letter), 'e' | 'E');
            letter.is_ascii_alphanumeric()
                || letter == '.'
                || sign_fits && matches!(letter, '+' | '-')
        });
        let hexadecimal = || Some(i64::from_str_radix(text.strip_prefix("0x")?, 16).ok()? as f64);
        let number = text
            .parse()
            .ok()
            .or_else(hexadecimal)
            .ok_or_else(|| self.fault(format_args!("'{text}' is not a number")))?;
        // A double would silently change the last digits of a long integer.
        Ok(text
            .parse::<i64>()
            .ok()
            .filter(|whole| whole.unsigned_abs() > 1 << 53)
            .map_or_else(|| javascript_number(number), Value::Long))
    }

    fn string(&mut self) -> Result<String> {
        self.skip_space();
        let mut letters = self.rest.chars();
        let quote = letters
            .next()
            .filter(|quote| "\"'`".contains(*quote))
            .ok_or_else(|| self.fault("expected a string"))?;
        // Escapes give UTF-16 units, and two of them may make one character.
        let mut units = Vec::new();
        loop {
            let mut next =
                || letters.next().ok_or_else(|| self.fault("this string is never closed"));
            let letter = match next()? {
                '\\' => match next()? {
                    kind @ ('u' | 'x') => {
                        let digits = (0..if kind == 'u' { 4 } else { 2 })
                            .map(|_| next())
                            .collect::<Result<String>>()?;
                        units.push(
                            u16::from_str_radix(&digits, 16)
                                .map_err(|_| self.fault("this string has a bad escape"))?,
                        );
                        continue;
                    }
                    other => "nrtbfv0"
                        .find(other)
                        .map_or(other, |place| char::from(b"\n\r\t\x08\x0c\x0b\0"[place])),
                },
                letter if letter == quote => break,
                letter => letter,
            };
            units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
        }
        self.rest = letters.as_str();
        String::from_utf16(&units).map_err(|_| self.fault("the string holds half of a character"))
    }

    fn regex(&mut self) -> Result<Value> {
        self.rest = &self.rest[1..];
        let (mut escaped, mut in_class) = (false, false);
        let pattern = self.take_while(|letter| {
            let plain = !escaped;
            escaped = plain && letter == '\\';
            in_class = if plain && matches!(letter, '[' | ']') { letter == '[' } else { in_class };
            letter != '\0' && !(plain && !in_class && letter == '/')
        });
        self.expect("/")?;
        let options = self.take_while(|letter| letter.is_ascii_alphabetic()).replace('g', "");
        Ok(Value::Regex(Arc::new((pattern.into(), options.into()))))
    }

    fn word(&mut self) -> Result<Value> {
        let mut name = self.name()?;
        if let Some((value, bytes)) = self.variables.get(name) {
            self.bytes_from_variables += bytes;
            if self.bytes_from_variables > MAX_BYTES_FROM_VARIABLES {
                return Err(self.fault("the variables used so far come to more than 64 MiB"));
            }
            return Ok(value);
        } else if JAVASCRIPT.split(' ').any(|word| word == name) {
            return Err(self.fault(format_args!("'{name}' is not supported; {USE_MONGOSH}")));
        } else if name == "new" {
            name = self.name()?;
        }
        if name == "Date" && self.eat(".now") {
            name = "Date.now";
        }
        let arguments = if self.eat("(") { self.list(")", Self::sum)? } else { Vec::new() };
        constructors::build(name, &arguments, self.now).map_err(|problem| self.fault(problem))
    }
}

/// The shell sends a whole number that fits as an int, and any other as a double.
fn javascript_number(number: f64) -> Value {
    Value::Double(number).as_i32().map_or(Value::Double(number), Value::Int)
}
