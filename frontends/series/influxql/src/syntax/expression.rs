//! Parses expressions, by precedence climbing.

use serde_json::Value as Json;
use trefoil_series::{FieldType, FieldValue};

use super::lexer::Token;
use super::parser::Parser;
use super::{Cast, Expression, Operator};
use crate::Result;

const COMPARISON: u8 = 1;
const SUM: u8 = 2;
const PRODUCT: u8 = 3;

fn operator(token: &Token) -> Option<(Operator, u8)> {
    let Token::Fixed(symbol) = token else { return None };
    Some(match *symbol {
        "=" => (Operator::Equal, COMPARISON),
        "!=" | "<>" => (Operator::NotEqual, COMPARISON),
        "<" => (Operator::Less, COMPARISON),
        "<=" => (Operator::LessOrEqual, COMPARISON),
        ">" => (Operator::Greater, COMPARISON),
        ">=" => (Operator::GreaterOrEqual, COMPARISON),
        "=~" => (Operator::Matches, COMPARISON),
        "!~" => (Operator::DoesNotMatch, COMPARISON),
        "+" => (Operator::Add, SUM),
        "-" => (Operator::Subtract, SUM),
        "|" => (Operator::BitOr, SUM),
        "^" => (Operator::BitXor, SUM),
        "*" => (Operator::Multiply, PRODUCT),
        "/" => (Operator::Divide, PRODUCT),
        "%" => (Operator::Remainder, PRODUCT),
        "&" => (Operator::BitAnd, PRODUCT),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expression> {
        self.joined("OR", Expression::Any, |parser| {
            parser.joined("AND", Expression::All, |parser| parser.binary(COMPARISON))
        })
    }

    /// An expression without comparisons, as `SELECT` and `GROUP BY` take.
    pub(super) fn arithmetic(&mut self) -> Result<Expression> {
        self.binary(SUM)
    }

    fn joined(
        &mut self,
        word: &'static str,
        join: fn(Vec<Expression>) -> Expression,
        part: impl Fn(&mut Self) -> Result<Expression>,
    ) -> Result<Expression> {
        let first = part(self)?;
        if !self.is_at(word) {
            return Ok(first);
        }
        let mut parts = vec![first];
        while self.accept(word)? {
            parts.push(part(self)?);
        }
        Ok(join(parts))
    }

    fn binary(&mut self, weakest: u8) -> Result<Expression> {
        let depth = self.depth;
        let mut left = self.operand()?;
        while let Some((operator, strength)) =
            operator(&self.token).filter(|(_, strength)| *strength >= weakest)
        {
            self.deepen()?;
            self.advance()?;
            let right = match operator {
                Operator::Matches | Operator::DoesNotMatch => Expression::Regex(self.regex()?),
                _ => self.binary(strength + 1)?,
            };
            left = Expression::Binary(operator, left.into(), right.into());
        }
        self.depth = depth;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression> {
        let literal = match &self.token {
            Token::Text(text) => Expression::Value(text.as_str().into()),
            Token::Integer(number) => {
                Expression::Value(i64::try_from(*number).map_or((*number).into(), FieldValue::from))
            }
            Token::Float(number) => Expression::Value((*number).into()),
            Token::Duration(duration) => Expression::Duration(*duration),
            Token::Fixed(truth @ ("TRUE" | "FALSE")) => {
                Expression::Value((*truth == "TRUE").into())
            }
            Token::Parameter(name) => Expression::Value(self.parameter(name)?),
            Token::Fixed("/") => return self.regex().map(Expression::Regex),
            Token::Name(_) | Token::Fixed("(" | "*" | "+" | "-" | "DISTINCT") => {
                return self.nested(Self::compound);
            }
            _ => return Err(self.expected("identifier, string, number, bool")),
        };
        self.advance().map(|_| literal)
    }

    fn compound(&mut self) -> Result<Expression> {
        match self.advance()? {
            Token::Name(name) if self.is_at("(") => self.call(name.to_ascii_lowercase()),
            Token::Name(mut name) => {
                while let Some(part) = self.after(".", Self::name)? {
                    name.extend([".", &part]);
                }
                Ok(Expression::Variable(name, self.after("::", Self::cast)?))
            }
            Token::Fixed("DISTINCT") if self.is_at("(") => self.call("distinct".to_owned()),
            Token::Fixed("DISTINCT") => Ok(Expression::Call(
                "distinct".to_owned(),
                vec![Expression::Variable(self.name()?, None)],
            )),
            Token::Fixed("*") => Ok(Expression::Wildcard(self.after("::", Self::cast)?)),
            Token::Fixed("+") => self.operand(),
            Token::Fixed("-") => self.operand().map(negated),
            _ => {
                let inner = self.expression()?;
                self.expect(")").map(|()| inner)
            }
        }
    }

    fn call(&mut self, name: String) -> Result<Expression> {
        self.expect("(")?;
        let arguments = if self.is_at(")") { Vec::new() } else { self.list(Self::arithmetic)? };
        self.expect(")").map(|()| Expression::Call(name, arguments))
    }

    fn cast(&mut self) -> Result<Cast> {
        let types = [
            FieldType::Float,
            FieldType::Integer,
            FieldType::Unsigned,
            FieldType::String,
            FieldType::Boolean,
        ];
        let cast = match &self.token {
            Token::Fixed("TAG") => Some(Cast::Tag),
            Token::Fixed("FIELD") => Some(Cast::Field),
            Token::Name(name) => types
                .into_iter()
                .find(|kind| kind.name().eq_ignore_ascii_case(name))
                .map(Cast::Type),
            _ => None,
        };
        let cast = cast.ok_or_else(|| {
            self.expected("float, integer, unsigned, string, boolean, field, tag")
        })?;
        self.advance().map(|_| cast)
    }

    fn parameter(&self, name: &str) -> Result<FieldValue> {
        let value = match self.parameters.get(name) {
            None => return Err(self.lexer.error(format!("missing parameter: {name}"))),
            Some(Json::String(text)) => Some(text.as_str().into()),
            Some(Json::Bool(truth)) => Some((*truth).into()),
            Some(number) => {
                number.as_i64().map(FieldValue::from).or(number.as_f64().map(FieldValue::from))
            }
        };
        value.ok_or_else(|| {
            self.lexer.error(format!("parameter {name} must be a string, a number or a boolean"))
        })
    }
}

fn negated(operand: Expression) -> Expression {
    match operand {
        Expression::Value(FieldValue::Integer(number)) => {
            Expression::Value(number.wrapping_neg().into())
        }
        Expression::Value(FieldValue::Unsigned(number)) if number == i64::MIN.unsigned_abs() => {
            Expression::Value(i64::MIN.into())
        }
        Expression::Value(FieldValue::Float(number)) => Expression::Value((-number).into()),
        Expression::Duration(duration) => Expression::Duration(-duration),
        other => Expression::Binary(
            Operator::Multiply,
            Expression::Value((-1_i64).into()).into(),
            other.into(),
        ),
    }
}
