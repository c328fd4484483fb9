//! The parser's state and its smallest steps.

use trefoil_common::parsed::pattern_bytes;
use trefoil_engine::Reservation;
use trefoil_series::Pattern;

use super::lexer::{Lexer, Token};
use super::{Page, Parameters, Statement};
use crate::{Error, Result};

/// Parentheses, calls, subqueries and chained operators all count. It keeps recursion off the stack's end.
const DEEPEST_NESTING: usize = 100;
const LONGEST_TEXT_BYTES: usize = 4 << 20;

pub(super) struct Parser<'a> {
    pub(super) lexer: Lexer<'a>,
    pub(super) token: Token,
    pub(super) parameters: &'a Parameters,
    pub(super) depth: usize,
    /// It counts the regular expressions.
    pub(super) memory: Option<&'a mut Reservation>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str, parameters: &'a Parameters) -> Result<Self> {
        let mut lexer = Lexer { text, start: 0, end: 0 };
        if text.len() > LONGEST_TEXT_BYTES {
            return Err(lexer.error(format!(
                "the query is longer than the limit of {LONGEST_TEXT_BYTES} bytes"
            )));
        }
        Ok(Self { token: lexer.next_token()?, lexer, parameters, depth: 0, memory: None })
    }

    pub(super) fn statements(mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while self.token != Token::End {
            if !self.accept(";")? {
                statements.push(Statement(self.command()?));
                if self.token != Token::End {
                    self.expect(";")?;
                }
            }
        }
        Ok(statements)
    }

    pub(super) fn advance(&mut self) -> Result<Token> {
        Ok(std::mem::replace(&mut self.token, self.lexer.next_token()?))
    }

    pub(super) fn is_at(&self, fixed: &'static str) -> bool {
        self.token == Token::Fixed(fixed)
    }

    /// Takes a phrase such as `GROUP BY`, if its first word is next.
    pub(super) fn accept(&mut self, phrase: &'static str) -> Result<bool> {
        let is_next = phrase.split(' ').next().is_some_and(|first| self.is_at(first));
        if is_next {
            self.expect(phrase)?;
        }
        Ok(is_next)
    }

    pub(super) fn expect(&mut self, phrase: &'static str) -> Result<()> {
        phrase.split(' ').try_for_each(|word| {
            if self.is_at(word) { self.advance().map(drop) } else { Err(self.expected(word)) }
        })
    }

    /// Parses what follows `phrase`, if it is next.
    pub(super) fn after<T>(
        &mut self,
        phrase: &'static str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.accept(phrase)? { parse(self).map(Some) } else { Ok(None) }
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let found = if self.token == Token::End {
            "EOF"
        } else {
            &self.lexer.text[self.lexer.start..self.lexer.end]
        };
        self.lexer.error(format!("found {found}, expected {what}"))
    }

    pub(super) fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(",")? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            return Err(self
                .lexer
                .error(format!("the query nests deeper than the limit of {DEEPEST_NESTING}")));
        }
        Ok(())
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        let parsed = parse(self);
        self.depth = depth;
        parsed
    }

    pub(super) fn name(&mut self) -> Result<String> {
        let Token::Name(name) = self.token.clone() else { return Err(self.expected("identifier")) };
        self.advance().map(|_| name)
    }

    pub(super) fn count(&mut self) -> Result<usize> {
        let Token::Integer(count) = self.token else { return Err(self.expected("integer")) };
        self.advance().map(|_| usize::try_from(count).unwrap_or(usize::MAX))
    }

    /// `INF` is zero.
    pub(super) fn duration(&mut self) -> Result<i64> {
        match self.token {
            Token::Duration(duration) => self.advance().map(|_| duration),
            Token::Fixed("INF") => self.advance().map(|_| 0),
            _ => Err(self.expected("duration")),
        }
    }

    pub(super) fn regex(&mut self) -> Result<Pattern> {
        if !self.is_at("/") {
            return Err(self.expected("regex"));
        }
        let pattern = Pattern::new(&self.lexer.regex()?)
            .map_err(|cause| self.lexer.error(cause.to_string()))?;
        if let Some(memory) = &mut self.memory {
            memory.grow_parsed(pattern_bytes(pattern.as_str()))?;
        }
        self.advance().map(|_| pattern)
    }

    pub(super) fn page(&mut self, limit: &'static str, offset: &'static str) -> Result<Page> {
        Ok(Page {
            limit: self.after(limit, Self::count)?.unwrap_or(0),
            offset: self.after(offset, Self::count)?.unwrap_or(0),
        })
    }
}
