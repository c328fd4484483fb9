//! Terms and type names.

use trefoil_wide::value::Duration;
use trefoil_wide::{Result, Type, require};

use super::ast::{LiteralKind, Term, TypeName};
use super::lexer::Kind;
use super::{MAX_MARKERS, Parser, unsupported};

impl Parser<'_> {
    pub(super) fn term(&mut self) -> Result<Term> {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%"], Self::unary))
    }

    /// A term in which names are columns.
    pub(super) fn selector(&mut self) -> Result<Term> {
        self.in_selector = true;
        let term = self.term();
        self.in_selector = false;
        term
    }

    /// Operands joined from the left by operators of one precedence.
    pub(super) fn chain(
        &mut self,
        operators: &[&str],
        operand: impl Fn(&mut Self) -> Result<Term>,
    ) -> Result<Term> {
        let deepest_before = std::mem::replace(&mut self.deepest, self.depth);
        let mut left = operand(self)?;
        while let Some(operator) = operators.iter().find(|operator| self.peek().is(operator)) {
            // In `l = [1] + l` the column is not an operand.
            if !self.in_selector && Self::is_name(self.ahead(1)) && !self.starts_term(1) {
                break;
            }
            self.advance();
            left = Term::Arithmetic(
                char::from(operator.as_bytes()[0]),
                Box::new([left, operand(self)?]),
            );
            self.wrap()?;
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(left)
    }

    /// Whether the name at this distance begins a call or is an ISO duration, and so is no column.
    pub(super) fn starts_term(&self, distance: usize) -> bool {
        self.ahead(distance + 1).is("(")
            || (self.ahead(distance + 1).is(".") && self.ahead(distance + 3).is("("))
            || self.is_iso_duration(distance)
    }

    fn is_iso_duration(&self, distance: usize) -> bool {
        let text = self.ahead(distance).text;
        text.starts_with('P') && text.len() > 2 && Duration::parse(text).is_some()
    }

    fn unary(&mut self) -> Result<Term> {
        let depth = self.depth;
        self.descend()?;
        let term = if self.accept("-") {
            match self.unary()? {
                Term::Literal(
                    kind @ (LiteralKind::Integer | LiteralKind::Float | LiteralKind::Duration),
                    text,
                ) if !text.starts_with('-') => Term::Literal(kind, format!("-{text}")),
                other => Term::Negate(Box::new(other)),
            }
        } else {
            let primary = self.primary()?;
            if self.in_selector { self.parts_of(primary)? } else { primary }
        };
        self.depth = depth;
        Ok(term)
    }

    /// Any `.field`, `[key]` and `[from..to]` after a selector.
    fn parts_of(&mut self, mut term: Term) -> Result<Term> {
        loop {
            if self.accept(".") {
                term = Term::Field(Box::new(term), self.name()?);
            } else if self.accept("[") {
                self.in_selector = false;
                let from =
                    (!self.peek().is("..")).then(|| self.term().map(Box::new)).transpose()?;
                term = match (self.accept(".."), from) {
                    (false, Some(key)) => Term::Element(Box::new(term), key),
                    (_, from) => {
                        let to = (from.is_none() || !self.peek().is("]"))
                            .then(|| self.term().map(Box::new))
                            .transpose()?;
                        Term::Slice(Box::new(term), from, to)
                    }
                };
                self.in_selector = true;
                self.expect("]")?;
            } else {
                return Ok(term);
            }
            self.wrap()?;
        }
    }

    pub(super) fn marker(&mut self) -> Result<Option<Term>> {
        let name = self.after(":", Self::name)?;
        if name.is_none() && !self.accept("?") {
            return Ok(None);
        }
        require!(
            self.markers < MAX_MARKERS,
            "a statement may have at most {MAX_MARKERS} bind markers"
        );
        self.markers += 1;
        Ok(Some(Term::Marker(self.markers - 1, name)))
    }

    /// A whole number or a marker, as limits and `USING` take.
    pub(super) fn integer(&mut self) -> Result<Term> {
        let start = self.peek();
        match self.unary()? {
            term @ (Term::Literal(LiteralKind::Integer, _) | Term::Marker(..)) => Ok(term),
            _ => Err(self.error_at(start, "a whole number")),
        }
    }

    fn primary(&mut self) -> Result<Term> {
        let token = self.peek();
        let word_kind = match token.kind {
            Kind::Literal(kind) => Some(kind),
            _ if token.is("true") || token.is("false") => Some(LiteralKind::Boolean),
            _ if token.is("nan") || token.is("infinity") => Some(LiteralKind::Float),
            _ => self.is_iso_duration(0).then_some(LiteralKind::Duration),
        };
        if let Some(kind) = word_kind {
            return Ok(Term::Literal(kind, self.advance().content()));
        }
        if let Some(marker) = self.marker()? {
            return Ok(marker);
        }
        if self.accept("null") {
            Ok(Term::Null)
        } else if self.accept("[") {
            Ok(Term::List(self.until("]", Self::term)?))
        } else if self.accept("{") {
            self.braces()
        } else if token.is("(") {
            self.hint_or_tuple()
        } else if self.in_selector && (self.accept("count ( * )") || self.accept_count_one()) {
            Ok(Term::CountRows)
        } else if self.accept("cast (") {
            let inner = self.term()?;
            self.expect("as")?;
            let ty = Type::native(&self.peek().text.to_ascii_lowercase())
                .ok_or_else(|| self.error("a native type"))?;
            self.advance();
            self.expect(")")?;
            Ok(Term::Cast(Box::new(inner), ty))
        } else if self.accept("token (") {
            Ok(Term::Call("token".into(), self.until(")", Self::term)?))
        } else if Self::is_name(token) && self.starts_term(0) {
            let function = self.qualified_name()?;
            if function.keyspace.is_some_and(|keyspace| keyspace != "system") {
                return Err(unsupported("user-defined functions"));
            }
            self.expect("(")?;
            Ok(Term::Call(function.name, self.until(")", Self::term)?))
        } else if self.in_selector {
            Ok(Term::Column(self.name()?))
        } else {
            Err(self.error("a value"))
        }
    }

    fn accept_count_one(&mut self) -> bool {
        let found = self.peek().is("count")
            && self.ahead(1).is("(")
            && self.ahead(2).text == "1"
            && self.ahead(3).is(")");
        self.position += if found { 4 } else { 0 };
        found
    }

    fn braces(&mut self) -> Result<Term> {
        if self.accept("}") {
            return Ok(Term::Set(Vec::new()));
        }
        if Self::is_name(self.peek()) && self.ahead(1).is(":") && !self.is_iso_duration(0) {
            return Ok(Term::Record(self.until("}", |parser| {
                let field = parser.name()?;
                parser.expect(":")?;
                Ok((field, parser.term()?))
            })?));
        }
        let mut items = vec![self.term()?];
        let is_map = self.peek().is(":");
        loop {
            if is_map {
                self.expect(":")?;
                items.push(self.term()?);
            }
            if !self.accept(",") {
                self.expect("}")?;
                return Ok(if is_map { Term::Map(items) } else { Term::Set(items) });
            }
            items.push(self.term()?);
        }
    }

    fn hint_or_tuple(&mut self) -> Result<Term> {
        // `(name)` is a hint only if a value follows; otherwise it is a column in parentheses.
        let closer = if self.ahead(2).is(".") { 4 } else { 2 };
        let next = self.ahead(closer + 1);
        let value_follows = match next.kind {
            Kind::Symbol => "([{?:".contains(next.text) || (next.is("-") && !self.in_selector),
            Kind::End => false,
            _ => !next.is("from") && !next.is("as"),
        };
        let is_named_type =
            Self::is_name(self.ahead(1)) && !self.is_iso_duration(1) && self.ahead(closer).is(")");
        if !(self.ahead(2).is("<") || (is_named_type && value_follows)) {
            return Ok(Term::Tuple(self.parenthesized(Self::term)?));
        }
        self.expect("(")?;
        let ty = self.type_name()?;
        self.expect(")")?;
        Ok(Term::Hint(ty, Box::new(self.unary()?)))
    }

    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        let start = self.peek();
        let word = start.text.to_ascii_lowercase();
        if start.kind == Kind::Literal(LiteralKind::String) {
            return Err(unsupported("custom types"));
        }
        if !self.ahead(1).is("<") {
            let Some(native) = Type::native(&word) else {
                return Ok(TypeName::User(self.qualified_name()?));
            };
            self.advance();
            return Ok(TypeName::Native(native));
        }
        self.position += 2;
        self.descend()?;
        let first = Box::new(self.type_name()?);
        let ty = match word.as_str() {
            "frozen" if matches!(*first, TypeName::Native(_)) => {
                return Err(
                    self.error_at(start, "a collection, tuple or user type inside frozen<>")
                );
            }
            "frozen" => TypeName::Frozen(first),
            "list" => TypeName::List(first),
            "set" => TypeName::Set(first),
            "map" => {
                self.expect(",")?;
                TypeName::Map(first, Box::new(self.type_name()?))
            }
            "vector" => {
                self.expect(",")?;
                let size = self
                    .peek()
                    .text
                    .parse::<u16>()
                    .map_err(|_| self.error("a number of dimensions"))?;
                self.advance();
                TypeName::Vector(first, size.into())
            }
            "tuple" => {
                let rest = self.after(",", |parser| parser.separated(",", Self::type_name))?;
                TypeName::Tuple([*first].into_iter().chain(rest.into_iter().flatten()).collect())
            }
            _ => return Err(self.error_at(start, "a type")),
        };
        self.depth -= 1;
        self.expect(">")?;
        Ok(ty)
    }
}
