//! The tree-walking interpreter.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::value::Bulk;
use super::{Call, Context, FromValue, Name, Native, Record, Value, operators};
use crate::error::{bail, invalid};
use crate::syntax::{Expr, Lambda, Node, Slot};
use crate::{Cell, Position, Result};

#[derive(Clone)]
pub(crate) enum Function {
    Native(&'static Native),
    Closure(Rc<Closure>),
}

/// A function written in the script, with copies of the variables it uses.
pub(crate) struct Closure {
    pub(crate) lambda: Rc<Lambda>,
    captured: Vec<Value>,
    defaults: Vec<Option<Value>>,
    pub(super) bulk: Bulk,
}

impl Function {
    /// Calls the function on behalf of a library function, such as `map` calling its `fn`.
    pub(crate) fn apply<const N: usize>(
        &self,
        context: &Context,
        position: Position,
        arguments: [(&str, Value); N],
    ) -> Result<Value> {
        self.call(context, position, None, arguments)
    }

    pub(crate) fn call<'a>(
        &self,
        context: &'a Context,
        position: Position,
        piped: Option<Value>,
        arguments: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<Value> {
        context.tick()?;
        match self {
            Self::Native(native) => {
                Call::run(native, context, position, piped, arguments.into_iter().collect())
            }
            Self::Closure(closure) => closure.run(context, closure.bind(piped, arguments)?),
        }
    }

    /// The function as a closure of one parameter and one expression, which can be analysed.
    pub(crate) fn as_simple(&self) -> Option<&Closure> {
        let Self::Closure(closure) = self else { return None };
        (closure.lambda.parameters.len() == 1 && closure.lambda.locals.is_empty())
            .then_some(closure)
    }
}

impl Closure {
    fn bind<'a>(
        &self,
        piped: Option<Value>,
        arguments: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<Vec<Value>> {
        let parameters = &self.lambda.parameters;
        let mut bound = self.defaults.clone();
        if piped.is_some() {
            let place = parameters.iter().position(|parameter| parameter.piped);
            bound[place.ok_or_else(|| invalid!("the function takes no piped input"))?] = piped;
        }
        for (name, value) in arguments {
            let place = parameters.iter().position(|parameter| *parameter.name == *name);
            bound[place.ok_or_else(|| invalid!("found unexpected argument {name}"))?] = Some(value);
        }
        let require = |(place, value): (usize, Option<Value>)| {
            value.ok_or_else(|| invalid!("missing required argument {}", parameters[place].name))
        };
        bound.into_iter().enumerate().map(require).collect()
    }

    fn run(&self, context: &Context, locals: Vec<Value>) -> Result<Value> {
        let mut frame = self.frame(context, locals);
        for local in &self.lambda.locals {
            let value = frame.evaluate(local)?;
            frame.locals.push(value);
        }
        frame.evaluate(&self.lambda.result)
    }

    pub(crate) fn frame<'a>(&'a self, context: &'a Context, locals: Vec<Value>) -> Frame<'a> {
        Frame { context, captured: &self.captured, locals }
    }
}

/// The variables of one running function, or of the script's top level.
pub(crate) struct Frame<'a> {
    context: &'a Context,
    captured: &'a [Value],
    pub(crate) locals: Vec<Value>,
}

impl<'a> Frame<'a> {
    pub(crate) fn top(context: &'a Context) -> Self {
        Self { context, captured: &[], locals: Vec::new() }
    }

    fn variable(&self, slot: Slot) -> &Value {
        match slot {
            Slot::Local(index) => &self.locals[index],
            Slot::Captured(index) => &self.captured[index],
        }
    }

    pub(crate) fn evaluate(&self, expr: &Expr) -> Result<Value> {
        match &expr.node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Variable(slot) => Ok(self.variable(*slot).clone()),
            _ => {
                self.context.nested(|| self.compound(expr)).map_err(|error| error.at(expr.position))
            }
        }
    }

    // Each arm is a call of its own, which keeps this frame small: it is the one that recurses.
    fn compound(&self, expr: &Expr) -> Result<Value> {
        match &expr.node {
            Node::Literal(_) | Node::Variable(_) => self.evaluate(expr),
            Node::Interpolation(pieces) => self.interpolate(pieces),
            Node::Array(items) => self.array(items),
            Node::Dictionary(pairs) => self.dictionary(pairs),
            Node::Record { base, properties } => self.record(base.as_deref(), properties),
            Node::Function(lambda) => self.close_over(lambda),
            Node::Call { callee, piped, arguments } => {
                self.call(callee, piped.as_deref(), arguments)
            }
            Node::Member(record, name) => self.member(record, name),
            Node::Index(array, index) => self.index(array, index),
            Node::Unary(operator, operand) => operators::unary(*operator, self.evaluate(operand)?),
            Node::Binary(operator, left, right) => {
                operators::binary(*operator, &self.evaluate(left)?, &self.evaluate(right)?)
            }
            Node::And(operands) => self.logic(operands, false),
            Node::Or(operands) => self.logic(operands, true),
            Node::Conditional(parts) => {
                self.evaluate(&parts[if self.truth(&parts[0])? == Some(true) { 1 } else { 2 }])
            }
        }
    }

    fn typed<T: FromValue>(&self, expr: &Expr) -> Result<T> {
        T::convert(self.evaluate(expr)?).map_err(|error| error.at(expr.position))
    }

    fn truth(&self, expr: &Expr) -> Result<Option<bool>> {
        self.typed(expr)
    }

    /// `and` and `or` in three-valued logic, stopping at the first operand that is `decisive`.
    fn logic(&self, operands: &[Expr], decisive: bool) -> Result<Value> {
        let mut result = Value::Bool(!decisive);
        for operand in operands {
            match self.truth(operand)? {
                Some(holds) if holds == decisive => return Ok(Value::Bool(decisive)),
                Some(_) => {}
                None => result = Value::Null,
            }
        }
        Ok(result)
    }

    fn interpolate(&self, pieces: &[Expr]) -> Result<Value> {
        let mut text = String::new();
        for piece in pieces {
            match self.evaluate(piece)? {
                Value::Null => bail!("interpolated expression produced a null value"),
                Value::String(part) => text.push_str(&part),
                value if value.to_cell().is_some() || matches!(value, Value::Duration(_)) => {
                    text.push_str(&value.to_string());
                }
                value => bail!("a value of type {} cannot be interpolated", value.type_name()),
            }
            Value::check_size(text.len())?;
        }
        Ok(text.into())
    }

    fn array(&self, items: &[Expr]) -> Result<Value> {
        let mut bytes = 0;
        let element = |item| {
            let value = self.evaluate(item)?;
            bytes += value.size_bytes();
            Value::check_size(bytes).map(|()| value)
        };
        Value::array(items.iter().map(element).collect::<Result<_>>()?)
    }

    fn dictionary(&self, pairs: &[(Expr, Expr)]) -> Result<Value> {
        let pair =
            |(key, value): &(Expr, Expr)| Ok((self.typed::<Cell>(key)?, self.evaluate(value)?));
        Value::dictionary(pairs.iter().map(pair).collect::<Result<BTreeMap<_, _>>>()?)
    }

    fn record(&self, base: Option<&Expr>, properties: &[(Name, Expr)]) -> Result<Value> {
        let mut members = Vec::new();
        if let Some(base) = base {
            members.extend(self.typed::<Record>(base)?.iter().cloned());
        }
        for (name, expr) in properties {
            let value = self.evaluate(expr)?;
            match members.iter_mut().find(|(found, _)| found == name) {
                Some(member) => member.1 = value,
                None => members.push((name.clone(), value)),
            }
        }
        Record::new(members).map(Value::Record)
    }

    fn close_over(&self, lambda: &Rc<Lambda>) -> Result<Value> {
        let captured: Vec<Value> =
            lambda.captures.iter().map(|slot| self.variable(*slot).clone()).collect();
        let defaults = lambda
            .parameters
            .iter()
            .map(|it| it.default.as_ref().map(|it| self.evaluate(it)).transpose());
        let defaults: Vec<Option<Value>> = defaults.collect::<Result<_>>()?;
        let bulk = Bulk::around(captured.iter().chain(defaults.iter().flatten()))?;
        Ok(Function::Closure(Rc::new(Closure { lambda: lambda.clone(), captured, defaults, bulk }))
            .into())
    }

    fn call(
        &self,
        callee: &Expr,
        piped: Option<&Expr>,
        arguments: &[(Name, Expr)],
    ) -> Result<Value> {
        let piped = piped.map(|input| self.evaluate(input)).transpose()?;
        let mut values = Vec::with_capacity(arguments.len());
        for (name, expr) in arguments {
            values.push((&**name, self.evaluate(expr)?));
        }
        self.typed::<Function>(callee)?.call(self.context, callee.position, piped, values)
    }

    /// A missing member is null, since each table brings its own columns.
    fn member(&self, record: &Expr, name: &str) -> Result<Value> {
        match self.evaluate(record)? {
            Value::Record(record) => Ok(record.get(name).cloned().unwrap_or(Value::Null)),
            other => {
                bail!("cannot read the member {name} of a value of type {}", other.type_name())
            }
        }
    }

    fn index(&self, array: &Expr, index: &Expr) -> Result<Value> {
        let Value::Array(array) = self.evaluate(array)? else {
            bail!("only an array can be indexed; a record takes a name or a string literal");
        };
        let (index, length): (i64, _) = (self.typed(index)?, array.items.len());
        let element = usize::try_from(index).ok().and_then(|index| array.items.get(index)).cloned();
        element.ok_or_else(|| invalid!("cannot access element {index} of array of length {length}"))
    }
}
