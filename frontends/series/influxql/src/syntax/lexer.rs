//! Splits text into tokens, one at a time, because only the parser knows whether `/` divides or
//! begins a regular expression.

use crate::time::parse_duration;
use crate::{Error, Result};

/// Words that must be quoted to serve as names.
const KEYWORDS: &str = "ALL ALTER ANALYZE AND ANY AS ASC BEGIN BY CARDINALITY CONTINUOUS CREATE DATABASE DATABASES \
    DEFAULT DELETE DESC DESTINATIONS DIAGNOSTICS DISTINCT DROP DURATION END EVERY EXACT EXPLAIN FALSE FIELD FOR FROM \
    GRANT GRANTS GROUP GROUPS IN INF INSERT INTO KEY KEYS KILL LIMIT MEASUREMENT MEASUREMENTS NAME OFFSET ON OR ORDER \
    PASSWORD POLICIES POLICY PRIVILEGES QUERIES QUERY READ REPLICATION RESAMPLE RETENTION REVOKE SELECT SERIES SET \
    SHARD SHARDS SHOW SLIMIT SOFFSET STATS SUBSCRIPTION SUBSCRIPTIONS TAG TO TRUE USER USERS VALUES WHERE WITH WRITE";

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 24] = [
    "::", "=~", "!~", "!=", "<>", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "&", "|",
    "^", "(", ")", ",", ";", ".", ":",
];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token {
    /// A keyword, in capitals, or a symbol.
    Fixed(&'static str),
    Name(String),
    Text(String),
    Integer(u64),
    Float(f64),
    Duration(i64),
    Parameter(String),
    End,
}

pub(super) struct Lexer<'a> {
    pub(super) text: &'a str,
    /// Where the latest token begins and ends.
    pub(super) start: usize,
    pub(super) end: usize,
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'a> Lexer<'a> {
    pub(super) fn error(&self, message: impl Into<String>) -> Error {
        let before = &self.text[..self.start];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Error::Syntax {
            message: message.into(),
            line: before.matches('\n').count() + 1,
            character: line.chars().count() + 1,
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.end..]
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|character| !belongs(character)).unwrap_or(rest.len())];
        self.end += taken.len();
        taken
    }

    pub(super) fn next_token(&mut self) -> Result<Token> {
        self.skip_space()?;
        let rest = self.rest();
        match rest.as_bytes() {
            [] => Ok(Token::End),
            [b'"', ..] => self.quoted('"').map(Token::Name),
            [b'\'', ..] => self.quoted('\'').map(Token::Text),
            [b'$', b'"', ..] => {
                self.end += 1;
                self.quoted('"').map(Token::Parameter)
            }
            [b'$', ..] => {
                self.end += 1;
                Ok(Token::Parameter(self.take_while(is_word_character).to_owned()))
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            _ if rest.starts_with(is_word_character) => {
                let word = self.take_while(is_word_character);
                let keyword =
                    KEYWORDS.split(' ').find(|keyword| keyword.eq_ignore_ascii_case(word));
                Ok(keyword.map_or_else(|| Token::Name(word.to_owned()), Token::Fixed))
            }
            _ => {
                let unexpected = || {
                    self.error(format!("unexpected {:?}", rest.chars().next().unwrap_or_default()))
                };
                let symbol = SYMBOLS
                    .into_iter()
                    .find(|symbol| rest.starts_with(symbol))
                    .ok_or_else(unexpected)?;
                self.end += symbol.len();
                Ok(Token::Fixed(symbol))
            }
        }
    }

    /// Reads the rest of a regular expression whose opening `/` is the latest token.
    pub(super) fn regex(&mut self) -> Result<String> {
        let mut source = String::new();
        let mut characters = self.rest().chars();
        loop {
            match characters.next() {
                None | Some('\n') => return Err(self.error("unterminated regular expression")),
                Some('/') => break,
                Some('\\') => match characters.next() {
                    Some('/') => source.push('/'),
                    escaped => source.extend(['\\'].into_iter().chain(escaped)),
                },
                Some(character) => source.push(character),
            }
        }
        self.end = self.text.len() - characters.as_str().len();
        Ok(source)
    }

    fn skip_space(&mut self) -> Result<()> {
        loop {
            self.take_while(char::is_whitespace);
            self.start = self.end;
            if self.rest().starts_with("--") {
                self.take_while(|character| character != '\n');
            } else if let Some(comment) = self.rest().strip_prefix("/*") {
                self.end += comment.find("*/").ok_or_else(|| self.error("unterminated comment"))?
                    + "/**/".len();
            } else {
                return Ok(());
            }
        }
    }

    fn quoted(&mut self, quote: char) -> Result<String> {
        let mut text = String::new();
        let mut characters = self.rest()[1..].chars();
        loop {
            match characters.next() {
                None | Some('\n') => return Err(self.error("unterminated string")),
                Some(character) if character == quote => break,
                Some('\\') => match characters.next() {
                    Some('n') => text.push('\n'),
                    Some(escaped @ ('\\' | '"' | '\'')) => text.push(escaped),
                    _ => return Err(self.error("bad escape in string")),
                },
                Some(character) => text.push(character),
            }
        }
        self.end = self.text.len() - characters.as_str().len();
        Ok(text)
    }

    fn number(&mut self) -> Result<Token> {
        let digits = |character: char| character.is_ascii_digit();
        let whole = self.take_while(digits);
        if self.rest().starts_with('.') {
            self.end += 1;
            self.take_while(digits);
            return self.text[self.start..self.end]
                .parse()
                .map(Token::Float)
                .map_err(|_| self.error("invalid number"));
        }
        if self
            .take_while(|character| character.is_ascii_alphanumeric() || character == 'µ')
            .is_empty()
        {
            return whole
                .parse()
                .map(Token::Integer)
                .map_err(|_| self.error("unable to parse integer"));
        }
        let text = &self.text[self.start..self.end];
        parse_duration(text)
            .map(Token::Duration)
            .ok_or_else(|| self.error(format!("invalid duration {text}")))
    }
}
