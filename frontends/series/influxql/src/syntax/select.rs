//! Parses `SELECT`.

use trefoil_common::calendar::Zone;

use super::lexer::Token;
use super::parser::Parser;
use super::{Expression, Field, Fill, Measurement, Name, Select, Source};
use crate::Result;

impl Parser<'_> {
    pub(super) fn select(&mut self) -> Result<Select> {
        self.expect("SELECT")?;
        Ok(Select {
            fields: self.list(|parser| {
                Ok(Field {
                    expression: parser.arithmetic()?,
                    alias: parser.after("AS", Self::name)?,
                })
            })?,
            into: self.after("INTO", Self::target)?,
            sources: self.expect("FROM").and_then(|()| self.list(Self::source))?,
            condition: self.after("WHERE", Self::expression)?,
            dimensions: self
                .after("GROUP BY", |parser| parser.list(Self::arithmetic))?
                .unwrap_or_default(),
            fill: self.option("fill", Self::fill)?.unwrap_or(Fill::Null),
            descending: self.after("ORDER BY", Self::is_descending)?,
            rows: self.page("LIMIT", "OFFSET")?,
            series: self.page("SLIMIT", "SOFFSET")?,
            zone: self.option("tz", Self::zone)?,
        })
    }

    fn source(&mut self) -> Result<Source> {
        if !self.accept("(")? {
            return self.measurement().map(Source::Measurement);
        }
        // A level of subquery takes several times the stack that a level of expression does.
        let select = self.nested(|parser| {
            (0..4).try_for_each(|_| parser.deepen()).and_then(|()| parser.select())
        })?;
        if select.into.is_some() {
            return Err(self.lexer.error("a subquery cannot have INTO"));
        }
        self.expect(")").map(|()| Source::Subquery(select.into()))
    }

    pub(super) fn measurement(&mut self) -> Result<Measurement> {
        self.qualified(|parser| {
            parser.is_at("/").then(|| parser.regex().map(Name::Matching)).transpose()
        })
    }

    fn target(&mut self) -> Result<Measurement> {
        self.qualified(|parser| parser.after(": MEASUREMENT", |_| Ok(Name::Each)))
    }

    /// `name`, `policy.name`, `database.policy.name` or `database..name`.
    fn qualified(
        &mut self,
        special_name: impl Fn(&mut Self) -> Result<Option<Name>>,
    ) -> Result<Measurement> {
        let mut qualifiers = Vec::new();
        let name = loop {
            if let Some(name) = special_name(self)? {
                break name;
            }
            let part =
                if qualifiers.len() == 1 && self.is_at(".") { String::new() } else { self.name()? };
            if qualifiers.len() == 2 || !self.accept(".")? {
                break Name::Exactly(part);
            }
            qualifiers.push(Some(part).filter(|part| !part.is_empty()));
        };
        Ok(Measurement {
            policy: qualifiers.pop().flatten(),
            database: qualifiers.pop().flatten(),
            name,
        })
    }

    fn is_at_word(&self, word: &str) -> bool {
        matches!(&self.token, Token::Name(name) if name.eq_ignore_ascii_case(word))
    }

    /// A clause such as `fill(...)`, whose name is not a keyword.
    fn option<T>(
        &mut self,
        name: &str,
        argument: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if !self.is_at_word(name) {
            return Ok(None);
        }
        self.advance()?;
        self.expect("(")?;
        let argument = argument(self)?;
        self.expect(")").map(|()| Some(argument))
    }

    fn fill(&mut self) -> Result<Fill> {
        let words = [
            ("null", Fill::Null),
            ("none", Fill::None),
            ("previous", Fill::Previous),
            ("linear", Fill::Linear),
        ];
        if let Some((_, fill)) = words.into_iter().find(|(word, _)| self.is_at_word(word)) {
            return self.advance().map(|_| fill);
        }
        match self.arithmetic()? {
            Expression::Value(number) if number.field_type().is_numeric() => {
                Ok(Fill::Number(number))
            }
            _ => Err(self.lexer.error("fill() takes null, none, previous, linear or a number")),
        }
    }

    fn is_descending(&mut self) -> Result<bool> {
        if self.is_at_word("time") {
            self.advance()?;
        } else if !self.is_at("ASC") && !self.is_at("DESC") {
            return Err(self.lexer.error("only ORDER BY time is supported"));
        }
        Ok(!self.accept("ASC")? && self.accept("DESC")?)
    }

    fn zone(&mut self) -> Result<Zone> {
        let Token::Text(name) = &self.token else {
            return Err(self.expected("a time zone in single quotes"));
        };
        let zone = Zone::named(name)
            .ok_or_else(|| self.lexer.error(format!("unable to find time zone {name}")))?;
        self.advance().map(|_| zone)
    }
}
