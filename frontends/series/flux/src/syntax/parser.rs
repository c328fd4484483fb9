//! Recursive descent over the tokens. From the loosest binding to the tightest:
//! `if`, `or`, `and`, `not` and `exists`, comparisons, `+ -`, `* / %`, `^`, `|>`, signs, suffixes.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use trefoil_common::parsed::statement_bytes;
use trefoil_engine::Reservation;

use super::lexer::{Token, tokenize};
use super::scopes::Scopes;
use super::{Binary, Expr, Lambda, Node, Parameter, Statement, Unary};
use crate::error::{invalid, limit, unsupported};
use crate::library::{self, Package};
use crate::runtime::{Name, Value};
use crate::{Error, Position, Result};

const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// Brackets and functions inside each other.
const MAX_NESTING: usize = 64;
/// Levels of the tree, which also grow with each `|>`, `+` or `else if`.
const MAX_HEIGHT: usize = 200;
/// Members of one record, call or parameter list. They are searched one by one.
const MAX_MEMBERS: usize = 4096;

/// Parses `sources` as one script: each sees the variables of those before it.
/// `memory` grows by about what the statements take.
pub(crate) fn parse(sources: &[&str], memory: &mut Reservation) -> Result<Vec<Statement>> {
    let mut parser = Parser::default();
    let mut statements = Vec::new();
    for source in sources {
        if source.len() > MAX_SCRIPT_BYTES {
            return Err(limit(format!("a script may have at most {MAX_SCRIPT_BYTES} bytes")));
        }
        memory.grow_parsed(statement_bytes(source.as_bytes()))?;
        (parser.tokens, parser.next) = (tokenize(source, Some(memory))?, 0);
        while !matches!(parser.peek(0), Token::End) {
            let position = parser.position();
            statements.extend(parser.statement().map_err(|error| error.at(position))?);
        }
    }
    Ok(statements)
}

#[derive(Default)]
struct Parser<'a> {
    tokens: Vec<(Token<'a>, Position)>,
    next: usize,
    nesting: usize,
    scopes: Scopes<'a>,
    imports: HashMap<String, &'static Package>,
}

impl<'a> Parser<'a> {
    fn token(&self, ahead: usize) -> &(Token<'a>, Position) {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    fn peek(&self, ahead: usize) -> &Token<'a> {
        &self.token(ahead).0
    }

    fn position(&self) -> Position {
        self.token(0).1
    }

    fn sees(&self, ahead: usize, symbol: &str) -> bool {
        matches!(self.peek(ahead), Token::Symbol(found) if *found == symbol)
    }

    fn accept(&mut self, symbol: &str) -> bool {
        let found = self.sees(0, symbol);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.accept(symbol) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let found = match self.peek(0) {
            Token::Symbol(text) | Token::Identifier(text) => format!("`{text}`"),
            Token::Literal(value) => format!("the {} {value}", value.type_name()),
            Token::Text(_) => "a string".into(),
            Token::End => "the end of the script".into(),
        };
        invalid!("expected {wanted}, found {found}").at(self.position())
    }

    fn identifier(&mut self) -> Result<&'a str> {
        let Token::Identifier(name) = *self.peek(0) else { return Err(self.unexpected("a name")) };
        self.next += 1;
        Ok(name)
    }

    /// A string without interpolation.
    fn plain_string(&mut self) -> Result<String> {
        self.expect("\"")?;
        let text = if let Token::Text(text) = self.peek(0) { text.clone() } else { String::new() };
        self.next += usize::from(!text.is_empty());
        self.expect("\"").map(|()| text)
    }

    /// Items up to `close`, separated by commas, with an optional one after the last.
    fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(close) {
            items.push(item(self)?);
            if !self.accept(",") && !self.sees(0, close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn statement(&mut self) -> Result<Option<Statement>> {
        if self.accept("package") {
            return self.identifier().map(|_| None);
        }
        if self.accept("import") {
            let alias = self.identifier().ok();
            let path = self.plain_string()?;
            let name = alias.or(path.rsplit('/').next()).unwrap_or_default();
            self.imports.insert(name.to_owned(), library::package(&path)?);
            return Ok(None);
        }
        if self.accept("option") {
            let name = self.identifier()?;
            if self.accept(".") {
                return Err(unsupported(format!("option {name}.{}", self.identifier()?)));
            }
            self.expect("=")?;
            let value = self.expression()?;
            self.scopes.define(name);
            return Ok(Some(Statement::Option(name.into(), value)));
        }
        if let Some(keyword) = ["builtin", "testcase"].into_iter().find(|it| self.sees(0, it)) {
            return Err(unsupported(format!("the {keyword} statement")));
        }
        Ok(Some(match self.sees(1, "=") {
            true => Statement::Assign(self.assignment()?),
            false => Statement::Evaluate(self.expression()?),
        }))
    }

    fn assignment(&mut self) -> Result<Expr> {
        let position = self.position();
        let name = self.identifier()?;
        self.expect("=")?;
        let value = self.expression()?;
        match self.scopes.define(name) {
            true => Ok(value),
            false => Err(invalid!("variable {name:?} reassigned").at(position)),
        }
    }

    fn expression(&mut self) -> Result<Expr> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            let message = format!("expressions may be nested at most {MAX_NESTING} deep");
            return Err(limit(message).at(self.position()));
        }
        let mut branches = Vec::new();
        while let (position, true) = (self.position(), self.accept("if")) {
            let condition = self.expression()?;
            self.expect("then")?;
            branches.push((position, condition, self.expression()?));
            self.expect("else")?;
        }
        let last =
            self.chain("or", Node::Or, |parser| parser.chain("and", Node::And, Self::negation))?;
        self.nesting -= 1;
        branches.into_iter().rev().try_fold(last, |otherwise, (position, condition, then)| {
            node(Node::Conditional(Box::new([condition, then, otherwise])), position)
        })
    }

    fn chain(
        &mut self,
        word: &str,
        join: fn(Vec<Expr>) -> Node,
        operand: fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let first = operand(self)?;
        if !self.sees(0, word) {
            return Ok(first);
        }
        let (position, mut operands) = (first.position, vec![first]);
        while self.accept(word) {
            operands.push(operand(self)?);
        }
        node(join(operands), position)
    }

    fn negation(&mut self) -> Result<Expr> {
        self.prefixed([("not", Unary::Not), ("exists", Unary::Exists)], |parser| parser.binary(0))
    }

    fn prefixed(
        &mut self,
        operators: [(&str, Unary); 2],
        operand: fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut prefixes = Vec::new();
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.sees(0, symbol)) {
            prefixes.push((*operator, self.position()));
            self.next += 1;
        }
        prefixes.into_iter().rev().try_fold(operand(self)?, |inner, (operator, position)| {
            node(Node::Unary(operator, inner.into()), position)
        })
    }

    /// Operators that bind more tightly than `floor`. All associate to the left.
    fn binary(&mut self, floor: u8) -> Result<Expr> {
        let mut left = self.pipeline()?;
        while let Some(&(operator, _, binding)) = Binary::TABLE
            .iter()
            .find(|(_, symbol, binding)| *binding > floor && self.sees(0, symbol))
        {
            let position = self.position();
            self.next += 1;
            left =
                node(Node::Binary(operator, left.into(), self.binary(binding)?.into()), position)?;
        }
        Ok(left)
    }

    fn pipeline(&mut self) -> Result<Expr> {
        let mut input = self.prefixed([("-", Unary::Minus), ("+", Unary::Plus)], Self::suffixed)?;
        while self.accept("|>") {
            let Expr { node: mut call, position, .. } = self.suffixed()?;
            let Node::Call { piped: piped @ None, .. } = &mut call else {
                return Err(invalid!("pipe destination must be a function call").at(position));
            };
            *piped = Some(input.into());
            input = node(call, position)?;
        }
        Ok(input)
    }

    fn suffixed(&mut self) -> Result<Expr> {
        let position = self.position();
        let mut operand = self.primary().map_err(|error| error.at(position))?;
        loop {
            let longer = if self.accept(".") {
                Node::Member(operand.into(), self.identifier()?.into())
            } else if self.accept("(") {
                Node::Call { callee: operand.into(), piped: None, arguments: self.properties(")")? }
            } else if self.accept("[") {
                let index = self.expression()?;
                self.expect("]")?;
                match index.node {
                    Node::Literal(Value::String(name)) => Node::Member(operand.into(), name),
                    _ => Node::Index(operand.into(), index.into()),
                }
            } else {
                return Ok(operand);
            };
            operand = node(longer, position)?;
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let (token, position) = self.token(0).clone();
        let starts_function = self.starts_function();
        self.next += 1;
        let primary = match token {
            Token::Literal(value) => Node::Literal(value),
            Token::Identifier(name) => self.variable(name)?,
            Token::Symbol("\"") => self.string()?,
            Token::Symbol("[") => self.array_or_dictionary()?,
            Token::Symbol("{") => self.record()?,
            Token::Symbol("(") if starts_function => self.function()?,
            Token::Symbol("(") => {
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
            _ => {
                self.next -= 1;
                return Err(self.unexpected("an expression"));
            }
        };
        node(primary, position)
    }

    fn starts_function(&self) -> bool {
        let after_name =
            self.sees(2, ",") || self.sees(2, "=") || self.sees(2, ")") && self.sees(3, "=>");
        self.sees(1, ")") || matches!(self.peek(1), Token::Identifier(_)) && after_name
    }

    fn variable(&mut self, name: &'a str) -> Result<Node> {
        if let Some(slot) = self.scopes.resolve(name) {
            return Ok(Node::Variable(slot));
        }
        let value = match self.imports.get(name).copied() {
            Some(package) => {
                self.expect(".")?;
                package.member(self.identifier()?)?
            }
            None => library::universal(name)?,
        };
        Ok(Node::Literal(value))
    }

    fn string(&mut self) -> Result<Node> {
        let mut pieces = Vec::new();
        while !self.accept("\"") {
            if let (Token::Text(text), position) = self.token(0).clone() {
                self.next += 1;
                if pieces.is_empty() && self.accept("\"") {
                    return Ok(Node::Literal(text.into()));
                }
                pieces.push(node(Node::Literal(text.into()), position)?);
            } else {
                self.expect("${")?;
                pieces.push(self.expression()?);
                self.expect("}")?;
            }
        }
        Ok(if pieces.is_empty() { Node::Literal("".into()) } else { Node::Interpolation(pieces) })
    }

    fn array_or_dictionary(&mut self) -> Result<Node> {
        if self.accept(":") {
            return self.expect("]").map(|()| Node::Dictionary(Vec::new()));
        }
        let (mut elements, mut pairs) = (Vec::new(), Vec::new());
        self.list("]", |parser| {
            let first = parser.expression()?;
            if !pairs.is_empty() || elements.is_empty() && parser.sees(0, ":") {
                parser.expect(":")?;
                pairs.push((first, parser.expression()?));
            } else {
                elements.push(first);
            }
            Ok(())
        })?;
        Ok(if pairs.is_empty() { Node::Array(elements) } else { Node::Dictionary(pairs) })
    }

    fn record(&mut self) -> Result<Node> {
        let mut base = None;
        if let (Token::Identifier(_), Token::Identifier("with")) = (self.peek(0), self.peek(1)) {
            base = Some(self.primary()?.into());
            self.next += 1;
        }
        Ok(Node::Record { base, properties: self.properties("}")? })
    }

    /// `name: value`, `"name": value`, or `name` for the variable of that name.
    fn properties(&mut self, close: &str) -> Result<Vec<(Name, Expr)>> {
        let mut seen = HashSet::default();
        self.list(close, |parser| {
            let position = parser.position();
            let property: (Name, Expr) = match *parser.peek(0) {
                Token::Identifier(name) if !parser.sees(1, ":") => (name.into(), parser.primary()?),
                _ => {
                    let name = match parser.sees(0, "\"") {
                        true => parser.plain_string()?.into(),
                        false => parser.identifier()?.into(),
                    };
                    parser.expect(":")?;
                    (name, parser.expression()?)
                }
            };
            if !seen.insert(property.0.clone()) && close == ")" {
                return Err(invalid!("the argument {} is given twice", property.0).at(position));
            }
            check_members(seen.len()).map(|()| property)
        })
    }

    fn function(&mut self) -> Result<Node> {
        let mut names = Vec::new();
        let parameters = self.list(")", |parser| {
            let name = parser.identifier()?;
            names.push(name);
            check_members(names.len())?;
            let has_default = parser.accept("=");
            let piped = has_default && parser.accept("<-");
            let default = (has_default && !piped).then(|| parser.expression()).transpose()?;
            Ok(Parameter { name: name.into(), piped, default })
        })?;
        self.expect("=>")?;
        self.scopes.enter_function();
        if let Some(name) = names.into_iter().find(|name| !self.scopes.define(name)) {
            return Err(invalid!("the parameter {name} is declared twice"));
        }
        let mut locals = Vec::new();
        let has_block = self.accept("{");
        while has_block && !self.accept("return") {
            if self.sees(0, "}")
                || self.sees(1, ":")
                || matches!(self.peek(1), Token::Identifier("with"))
            {
                let message =
                    "missing return statement in block; to return a record, write ({...})";
                return Err(invalid!("{message}").at(self.position()));
            }
            if self.sees(1, "=") {
                locals.push(self.assignment()?);
            } else {
                locals.push(self.expression()?);
                self.scopes.define("");
            }
        }
        let result = self.expression()?;
        if has_block {
            self.expect("}")?;
        }
        let captures = self.scopes.leave_function();
        Ok(Node::Function(Rc::new(Lambda { parameters, captures, locals, result })))
    }
}

fn check_members(count: usize) -> Result<()> {
    match count > MAX_MEMBERS {
        true => Err(limit(format!("a record or function may have at most {MAX_MEMBERS} members"))),
        false => Ok(()),
    }
}

fn node(node: Node, position: Position) -> Result<Expr> {
    let mut below = 0;
    let mut measure = |child: &Expr| below = below.max(child.height);
    node.for_each_child(&mut measure);
    if let Node::Function(lambda) = &node {
        lambda.locals.iter().chain([&lambda.result]).for_each(measure);
    }
    if below >= MAX_HEIGHT {
        let message = format!("an expression may chain at most {MAX_HEIGHT} operations");
        return Err(limit(message).at(position));
    }
    Ok(Expr { node, position, height: below + 1 })
}
