//! From CQL text to a syntax tree, by recursive descent with a bounded depth.

pub(crate) mod ast;
mod definitions;
mod lexer;
mod queries;
pub(crate) mod roles;
mod terms;

use ast::{LiteralKind, Name, Statement};
use lexer::{Kind, Token};
use trefoil_common::parsed::TOKEN_BYTES;
use trefoil_wide::names::{is_reserved, unquote_name};
use trefoil_wide::{Error, Result, excerpt, require};

use crate::Control;

/// How deeply terms and types may nest.
pub(crate) const MAX_DEPTH: usize = 32;
/// How tall a term's tree may grow. Each operator in `a + b + c` adds a level, though nothing nests.
pub(crate) const MAX_HEIGHT: usize = 100;
/// The protocol counts bind markers in 16 bits.
const MAX_MARKERS: usize = 65_535;
/// It gives a name's length in 16 bits too.
const MAX_NAME_BYTES: usize = 65_535;
/// Words, values and symbols in one statement. Each takes a hundred bytes or so once parsed.
const MAX_TOKENS: usize = 1_000_000;

/// About what a statement takes once it is parsed. It fails as parsing would if there are too many words.
pub fn parsed_bytes(source: &str) -> Result<usize> {
    Ok(lexer::tokenize(source, MAX_TOKENS)?.len() * TOKEN_BYTES)
}

/// Parses exactly one statement.
pub(crate) fn parse(source: &str) -> Result<Statement> {
    let mut parser = Parser::new(source)?;
    let statement = parser.statement()?;
    while parser.accept(";") {}
    parser.expect_end()?;
    Ok(statement)
}

/// Cuts a script into its statements, checking the syntax of all before any runs.
pub fn split_script(source: &str) -> Result<Vec<&str>> {
    let mut parser = Parser::with_limit(source, usize::MAX)?;
    let mut statements = Vec::new();
    loop {
        while parser.accept(";") {}
        if parser.peek().kind == Kind::End {
            return Ok(statements);
        }
        let start = parser.peek().offset;
        parser.markers = 0;
        parser.statement()?;
        statements.push(&source[start..parser.peek().offset]);
        if !parser.accept(";") {
            parser.expect_end()?;
        }
    }
}

/// Reads `table` or `keyspace.table`, spelled as in CQL.
pub fn parse_name(source: &str) -> Result<(Option<String>, String)> {
    let mut parser = Parser::new(source)?;
    let Name { keyspace, name } = parser.qualified_name()?;
    parser.expect_end()?;
    Ok((keyspace, name))
}

/// Parses exactly one term.
pub(crate) fn parse_term(source: &str) -> Result<ast::Term> {
    let mut parser = Parser::new(source)?;
    let term = parser.term()?;
    parser.expect_end()?;
    Ok(term)
}

fn unsupported(feature: &str) -> Error {
    Error::Unsupported(feature.to_owned())
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
    /// The level of the deepest leaf in the term being parsed.
    deepest: usize,
    markers: usize,
    /// Whether a bare name is a column here, as in a `SELECT` list.
    in_selector: bool,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str) -> Result<Self> {
        Self::with_limit(source, MAX_TOKENS)
    }

    fn with_limit(source: &'a str, most_tokens: usize) -> Result<Self> {
        Ok(Parser {
            source,
            tokens: lexer::tokenize(source, most_tokens)?,
            position: 0,
            depth: 0,
            deepest: 0,
            markers: 0,
            in_selector: false,
        })
    }

    fn statement(&mut self) -> Result<Statement> {
        let first = self.peek();
        if ["insert", "update", "delete"].iter().any(|verb| first.is(verb)) {
            return Ok(Statement::Modify(Box::new(self.modify()?)));
        }
        self.advance();
        let verb = first.text.to_ascii_lowercase();
        if let Some(statement) = self.role_statement(&verb)? {
            return Ok(Statement::Roles(statement));
        }
        Ok(match verb.as_str() {
            "select" => Statement::Select(Box::new(self.select()?)),
            "begin" if self.peek().is("batch") || self.ahead(1).is("batch") => {
                Statement::Batch(self.batch()?)
            }
            "begin" => self.control(Control::Begin),
            "commit" => self.control(Control::Commit),
            "rollback" => self.control(Control::Rollback),
            "use" => Statement::Use(self.name()?),
            "truncate" => {
                self.accept_any(&["table", "columnfamily"]);
                Statement::Truncate(self.qualified_name()?)
            }
            "create" => Statement::Define(self.create()?),
            "alter" => Statement::Define(self.alter()?),
            "drop" => Statement::Define(self.drop()?),
            "describe" | "desc" => Statement::Describe(self.describe()?),
            _ => return Err(self.error_at(first, "a statement")),
        })
    }

    fn control(&mut self, control: Control) -> Statement {
        self.accept("transaction");
        Statement::Control(control)
    }

    fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += 1;
        token
    }

    /// Consumes the space-separated keywords or symbols if they are all next.
    fn accept(&mut self, phrase: &str) -> bool {
        let found =
            phrase.split(' ').enumerate().all(|(distance, word)| self.ahead(distance).is(word));
        if found {
            self.position += phrase.split(' ').count();
        }
        found
    }

    fn accept_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.accept(phrase))
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.accept(phrase) {
            Ok(())
        } else {
            Err(self.error(&format!("'{}'", phrase.to_uppercase())))
        }
    }

    fn expect_end(&self) -> Result<()> {
        if self.peek().kind == Kind::End {
            Ok(())
        } else {
            Err(self.error("the end of the statement"))
        }
    }

    fn error(&self, expected: &str) -> Error {
        self.error_at(self.peek(), expected)
    }

    fn error_at(&self, token: Token, expected: &str) -> Error {
        let found = if token.kind == Kind::End {
            "the end".to_owned()
        } else {
            format!("'{}'", excerpt(token.text))
        };
        lexer::error_at(self.source, token.offset, &format!("expected {expected}, found {found}"))
    }

    /// Parses what follows `phrase`, if that is next.
    fn after<T>(
        &mut self,
        phrase: &str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.accept(phrase).then(|| parse(self)).transpose()
    }

    /// One item or more.
    fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of comma-separated items, then `closer`.
    fn until<T>(
        &mut self,
        closer: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.peek().is(closer) { Vec::new() } else { self.separated(",", item)? };
        self.expect(closer)?;
        Ok(items)
    }

    /// One item or more in parentheses.
    fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.separated(",", item)?;
        self.expect(")")?;
        Ok(items)
    }

    /// Goes one level deeper. The caller restores `depth` when its subtree is done.
    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        require!(self.depth <= MAX_DEPTH, "the statement nests deeper than {MAX_DEPTH} levels");
        self.deepest = self.deepest.max(self.depth);
        Ok(())
    }

    /// Puts what has been parsed under a new node, which pushes all of it one level down.
    fn wrap(&mut self) -> Result<()> {
        self.deepest += 1;
        require!(
            self.deepest <= MAX_HEIGHT,
            "a term nests deeper than {MAX_HEIGHT} levels, counting each operator as one"
        );
        Ok(())
    }

    fn is_name(token: Token) -> bool {
        token.kind == Kind::QuotedName
            || (token.kind == Kind::Word && !is_reserved(&token.text.to_ascii_lowercase()))
    }

    fn name(&mut self) -> Result<String> {
        if !Self::is_name(self.peek()) {
            return Err(self.error("a name"));
        }
        let name = unquote_name(self.advance().text);
        require!(
            name.len() <= MAX_NAME_BYTES,
            "the name {} is longer than {MAX_NAME_BYTES} bytes",
            excerpt(&name)
        );
        Ok(name)
    }

    fn qualified_name(&mut self) -> Result<Name> {
        let first = self.name()?;
        Ok(match self.after(".", Self::name)? {
            Some(name) => Name { keyspace: Some(first), name },
            None => Name { keyspace: None, name: first },
        })
    }

    fn string(&mut self) -> Result<String> {
        match self.peek().kind {
            Kind::Literal(LiteralKind::String) => Ok(self.advance().content()),
            _ => Err(self.error("a string")),
        }
    }

    /// A column with an optional `ASC` or `DESC`; true if it descends.
    fn ordering(&mut self) -> Result<(String, bool)> {
        let column = self.name()?;
        if self.accept("ann of") {
            return Err(unsupported("vector search (ANN)"));
        }
        Ok((column, !self.accept("asc") && self.accept("desc")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_their_place() {
        let error = parse("SELECT *\nFROM t WHERE").unwrap_err();
        assert_eq!(error.to_string(), "line 2:12 expected a name, found the end");
    }

    #[test]
    fn scripts_split_outside_strings_and_batches() {
        let batch = "BEGIN BATCH DELETE FROM t WHERE k = 1; APPLY BATCH";
        let script = format!("INSERT INTO t (k) VALUES (';');; {batch}; -- done");
        assert_eq!(split_script(&script).unwrap(), ["INSERT INTO t (k) VALUES (';')", batch]);
    }

    #[test]
    fn deep_nesting_is_refused() {
        for piece in ["[", "(", "- ", "1 + ", "f(", "{1: ", "(int)", "a.", "frozen<"] {
            let error = parse(&format!("SELECT ({} FROM t", piece.repeat(10_000))).unwrap_err();
            assert!(error.to_string().contains("nests deeper"), "{piece}: {error}");
        }
    }
}
