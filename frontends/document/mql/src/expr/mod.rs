//! Aggregation expressions.
//!
//! Most operators are plain functions of their evaluated arguments, and are rows in the tables of
//! this module's children. Only those that skip arguments or bind variables have a variant of
//! [`Expr`] to themselves.

mod analysis;
mod arithmetic;
mod arrays;
mod convert;
mod date_reading;
mod date_text;
mod dates;
mod fold;
mod function;
mod hash;
mod in_place;
mod meter;
mod objects;
mod parse;
mod printing;
mod set_field;
mod strings;

pub(crate) use arrays::slice;
pub(crate) use date_reading::parse_date;
pub(crate) use meter::Meter;
pub(crate) use parse::check_variable_name;

use self::function::Function;
use crate::filter::Comparison;
use crate::input::Input;
use crate::path::follow;
use crate::pipeline::Row;
use crate::{Context, Doc, Path, Result, Text, Value, bail, ensure, error};

/// `$reduce` checks its accumulator's size and depth after this many steps.
const REDUCE_CHECK_INTERVAL: usize = 16;

/// A parsed expression.
#[derive(Clone)]
pub(crate) enum Expr {
    Literal(Value),
    /// `$path`.
    Field(Path),
    Root,
    /// A variable of `$let`, `$map`, `$filter` or `$reduce`.
    Local(Text),
    /// `$$variable.path`.
    Descend(Box<Expr>, Path),
    TextScore,
    Array(Vec<Expr>),
    Object(Vec<(Text, Expr)>),
    /// An absent argument is an optional one that was left out.
    Call(&'static Function, Vec<Option<Expr>>),
    Compare(Comparison, Box<[Expr; 2]>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    IfNull(Vec<Expr>),
    /// Also `$cond`: cases with their results, and a default.
    Switch(Vec<[Expr; 2]>, Option<Box<Expr>>),
    /// Bindings, which do not see one another, and the body.
    Let(Vec<(Text, Expr)>, Box<Expr>),
    /// A document, and the names and values to set in it, in turn.
    SetFields(Box<Expr>, Vec<[Expr; 2]>),
    Map(Box<Loop>),
    /// The extra argument is the limit.
    Filter(Box<Loop>),
    /// The extra argument is the initial value.
    Reduce(Box<Loop>),
}

/// An operator that evaluates its body for each element of an array.
#[derive(Clone)]
pub(crate) struct Loop {
    input: Expr,
    variable: Text,
    body: Expr,
    extra: Expr,
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    input: Input<'a>,
    context: &'a Context,
    meter: &'a Meter<'a>,
    /// The innermost variable: its name, its value and the scope around it.
    local: Option<(&'a str, &'a Value, &'a Scope<'a>)>,
}

impl<'a> Scope<'a> {
    fn with(&'a self, name: &'a str, value: &'a Value) -> Self {
        Self { local: Some((name, value, self)), ..*self }
    }

    /// Counts what a path has read. Only an array is more than a slice of its document.
    fn decoded(&self, value: Value) -> Result<Value> {
        if let Value::Array(_) = value {
            self.meter.add(value.shallow_memory())?;
        }
        Ok(value)
    }

    fn fields(&self, fields: &[(Text, Expr)]) -> impl Iterator<Item = Result<(Text, Value)>> {
        fields.iter().map(|(name, field)| Ok((name.clone(), field.value(self)?)))
    }

    fn lookup(&self, wanted: &str) -> Value {
        match self.local {
            Some((name, value, _)) if name == wanted => value.clone(),
            Some((.., outer)) => outer.lookup(wanted),
            None => Value::Missing,
        }
    }
}

impl Expr {
    /// The expression's value for one document.
    pub(crate) fn evaluate(&self, doc: &Doc, context: &Context) -> Result<Value> {
        self.evaluate_input(Input::Doc(doc), context)
    }

    pub(crate) fn evaluate_row(&self, row: &Row, context: &Context) -> Result<Value> {
        self.evaluate_input(Input::Row(row), context)
    }

    pub(crate) fn evaluate_input(&self, input: Input<'_>, context: &Context) -> Result<Value> {
        self.value(&Scope { input, context, meter: &Meter::new(context), local: None })
    }

    /// Appends its value as [`RawValue::read`](crate::value::RawValue::read) takes it. A stored field is not decoded.
    #[inline]
    pub(crate) fn write(
        &self,
        input: Input<'_>,
        context: &Context,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match self {
            Self::Literal(value) => value.write(out),
            Self::Field(path) if let Some(value) = input.raw(path) => value.write(out),
            Self::Call(..) if let Some(number) = self.number_in_place(input) => number.write(out),
            _ => {
                let value = self.evaluate_input(input, context)?;
                if let Value::Array(_) | Value::Doc(_) = value {
                    value.check_limits()?;
                }
                value.write(out);
            }
        }
        Ok(())
    }

    /// For values that are held together, and so share one limit.
    pub(crate) fn evaluate_with(&self, input: Input<'_>, meter: &Meter<'_>) -> Result<Value> {
        let (context, before) = (meter.context, meter.held());
        let value = self.value(&Scope { input, context, meter, local: None })?;
        if meter.held() > before {
            meter.settle(before, &value)?;
        }
        Ok(value)
    }

    pub(crate) fn evaluate_rebased(
        &self,
        doc: &Doc,
        current: &Value,
        context: &Context,
    ) -> Result<Value> {
        let meter = &Meter::new(context);
        self.value(
            &Scope { input: Input::Doc(doc), context, meter, local: None }.with("CURRENT", current),
        )
    }

    fn value(&self, scope: &Scope<'_>) -> Result<Value> {
        Ok(match self {
            Self::Literal(value) => value.clone(),
            Self::Field(path) => scope.decoded(scope.input.evaluate(path))?,
            Self::Root => scope.input.doc().clone().into(),
            Self::Local(name) => scope.lookup(name),
            Self::Descend(start, path) => {
                scope.decoded(follow(start.value(scope)?, path.parts()))?
            }
            Self::TextScore => Row { doc: Doc::new(), score: scope.input.score() }.text_score()?,
            Self::Array(items) => {
                items.iter().map(|item| Ok(item.value(scope)?.or_null())).collect::<Result<_>>()?
            }
            Self::Object(fields) => Value::Doc(scope.fields(fields).collect::<Result<_>>()?),
            Self::SetFields(input, changes) => {
                let before = scope.meter.held();
                let value = set_field::evaluate(input, changes, scope)?;
                scope.meter.settle(before, &value)?;
                value
            }
            Self::Call(function, arguments) => {
                let before = scope.meter.held();
                let value = function.call(arguments, scope)?;
                scope.meter.settle(before, &value)?;
                value
            }
            Self::Compare(comparison, sides) => {
                let order = sides[0]
                    .value(scope)?
                    .compare(&sides[1].value(scope)?, &scope.context.collation);
                comparison.accepts(order).into()
            }
            Self::And(terms) => (!any_is(false, terms, scope)?).into(),
            Self::Or(terms) => any_is(true, terms, scope)?.into(),
            Self::IfNull(choices) => first_present(choices, scope)?,
            Self::Switch(cases, default) => {
                choose(cases, default.as_deref(), scope)?.value(scope)?
            }
            Self::Let(bindings, body) => {
                let values = bindings.iter().map(|(name, value)| Ok((name, value.value(scope)?)));
                body.value_with(&values.collect::<Result<Vec<_>>>()?, scope)?
            }
            Self::Map(each) => each.over("$map", 16883, scope, Loop::map)?,
            Self::Filter(each) => each.over("$filter", 28651, scope, Loop::filter)?,
            Self::Reduce(each) => each.over("$reduce", 40080, scope, Loop::reduce)?,
        })
    }

    fn value_with(&self, bindings: &[(&Text, Value)], scope: &Scope<'_>) -> Result<Value> {
        match bindings {
            [] => self.value(scope),
            [(name, value), rest @ ..] => self.value_with(rest, &scope.with(name, value)),
        }
    }
}

fn any_is(truth: bool, terms: &[Expr], scope: &Scope<'_>) -> Result<bool> {
    for term in terms {
        if term.value(scope)?.is_truthy() == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

fn first_present(choices: &[Expr], scope: &Scope<'_>) -> Result<Value> {
    let mut value = Value::Missing;
    for choice in choices {
        value = choice.value(scope)?;
        if !value.is_nullish() {
            break;
        }
    }
    Ok(value)
}

fn choose<'a>(
    cases: &'a [[Expr; 2]],
    default: Option<&'a Expr>,
    scope: &Scope<'_>,
) -> Result<&'a Expr> {
    for [case, result] in cases {
        if case.value(scope)?.is_truthy() {
            return Ok(result);
        }
    }
    default.ok_or_else(|| {
        error!(40066, "no branch of $switch or $bucket matches, and there is no default")
    })
}

type LoopBody = fn(&Loop, &[Value], &Scope<'_>) -> Result<Value>;

impl Loop {
    fn over(&self, name: &str, code: i32, scope: &Scope<'_>, run: LoopBody) -> Result<Value> {
        scope.context.step()?;
        let before = scope.meter.held();
        match self.input.value(scope)? {
            Value::Array(items) => {
                let value = run(self, &items, scope)?;
                scope.meter.settle(before, &value).map(|()| value)
            }
            input if input.is_nullish() => Ok(Value::Null),
            input => bail!(code, "the input to {name} must be an array, not {}", input.type_name()),
        }
    }

    fn map(&self, items: &[Value], scope: &Scope<'_>) -> Result<Value> {
        let mut held = scope.meter.held();
        let mapped = items.iter().map(|item| {
            let value = self.body.value(&scope.with(&self.variable, item))?.or_null();
            held += value.memory();
            scope.meter.set(held).map(|()| value)
        });
        mapped.collect()
    }

    fn filter(&self, items: &[Value], scope: &Scope<'_>) -> Result<Value> {
        let limit = self.extra.value(scope)?;
        let limit = if limit.is_nullish() { Some(i32::MAX) } else { limit.as_i32() };
        let limit =
            limit.ok_or_else(|| error!(327391, "the limit of $filter must be a 32-bit integer"))?;
        ensure!(limit > 0, 327392, "the limit of $filter must be greater than 0");
        let (mut kept, held) = (Vec::new(), scope.meter.held());
        for item in items {
            if kept.len() < limit as usize
                && self.body.value(&scope.with(&self.variable, item))?.is_truthy()
            {
                kept.push(item.clone());
            }
            scope.meter.set(held)?;
        }
        Ok(kept.into())
    }

    fn reduce(&self, items: &[Value], scope: &Scope<'_>) -> Result<Value> {
        let before = scope.meter.held();
        let mut total = self.extra.value(scope)?;
        for (step, item) in items.iter().enumerate() {
            let held = scope.meter.held();
            total = self.body.value(&scope.with("value", &total).with(&self.variable, item))?;
            if scope.meter.held() > held {
                scope.meter.settle(before, &total)?;
            }
            if (step + 1) % REDUCE_CHECK_INTERVAL == 0 || step + 1 == items.len() {
                scope.context.step()?;
                total.check_limits()?;
            }
        }
        Ok(total)
    }
}
