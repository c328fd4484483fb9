//! The `SELECT` list: wildcards expanded, columns named, and what they read gathered.

use std::collections::HashSet;

use trefoil_series::FieldType;

use super::calls::{self, Call, CallReader, Reduction};
use super::schema::{Positions, Schema, Variable};
use crate::error::require;
use crate::syntax::{Cast, Expression, Field};
use crate::term::Term;
use crate::{Error, Result};

const MOST_COLUMNS: usize = 10_000;

pub(super) struct Column {
    pub(super) name: String,
    /// Reads the calls' values, followed by the variables'.
    pub(super) term: Term,
    pub(super) value_type: Option<FieldType>,
    /// Named inside `top` or `bottom`, so `INTO` keeps it as a tag.
    pub(super) identifies_point: bool,
}

#[derive(Default)]
pub(super) struct Selected {
    pub(super) columns: Vec<Column>,
    pub(super) calls: Vec<Call>,
    pub(super) variables: Vec<Variable>,
    of_calls: Positions,
    of_variables: Positions,
}

pub(super) fn has_wildcard(expression: &Expression) -> bool {
    match expression {
        Expression::Wildcard(_) | Expression::Regex(_) => true,
        Expression::Call(_, arguments) => arguments.first().is_some_and(has_wildcard),
        _ => false,
    }
}

/// Wildcards leave out `spent_tags`.
pub(super) fn select(
    fields: &[Field],
    spent_tags: &[String],
    reader: &CallReader,
) -> Result<Selected> {
    require!(
        fields.iter().any(|field| !field.expression.is_time()),
        "at least 1 non-time field must be queried"
    );
    let mut listed: Vec<(Field, bool)> = Vec::new();
    for field in fields.iter().filter(|field| !field.expression.is_time()) {
        listed.extend(
            expand(field, spent_tags, reader.schema).into_iter().map(|field| (field, false)),
        );
        listed.extend(
            tags_in_top(&field.expression)
                .map(|tag| (Field { expression: tag.clone(), alias: None }, true)),
        );
        require!(
            listed.len() <= MOST_COLUMNS,
            "the query selects more than the limit of {MOST_COLUMNS} columns"
        );
    }

    // Variables come after all the calls in a row, so their places are known only on a second pass.
    let mut selected = Selected::default();
    listed.iter().try_for_each(|(field, _)| selected.bind(&field.expression, reader).map(drop))?;
    selected.check_combination()?;
    let slot_types = selected.slot_types(reader.schema);
    for ((field, identifies_point), name) in listed.iter().zip(distinct_names(&listed)) {
        let term = selected.bind(&field.expression, reader)?;
        selected.columns.push(Column {
            name,
            value_type: term.result_type(&slot_types)?,
            term,
            identifies_point: *identifies_point,
        });
    }
    Ok(selected)
}

impl Selected {
    fn bind(&mut self, expression: &Expression, reader: &CallReader) -> Result<Term> {
        let mut reads_something = false;
        let term = Term::bind(expression, &mut |leaf| {
            reads_something = true;
            match leaf {
                Expression::Call(name, arguments) => {
                    let call = reader.read(name, arguments)?;
                    Ok(self.of_calls.of(&mut self.calls, call.field().name.clone(), call))
                }
                Expression::Variable(name, cast) => {
                    let variable = reader.schema.resolve(name, *cast);
                    Ok(self.calls.len()
                        + self.of_variables.of(&mut self.variables, name.clone(), variable))
                }
                _ => Err(Error::invalid(
                    "unable to use a wildcard or a regex in a binary expression",
                )),
            }
        })?;
        require!(reads_something, "field must contain at least one variable");
        Ok(term)
    }

    pub(super) fn slot_types(&self, schema: &Schema) -> Vec<Option<FieldType>> {
        self.calls
            .iter()
            .map(Call::result_type)
            .chain(self.variables.iter().map(|variable| schema.value_type(variable)))
            .collect()
    }

    fn check_combination(&self) -> Result<()> {
        let (is_alone, has_variables) = (self.calls.len() == 1, !self.variables.is_empty());
        for call in &self.calls {
            match call {
                Call::Reduce(Reduction::Extremes { .. }, _) => require!(
                    is_alone,
                    "selector functions top() and bottom() cannot be combined with other functions"
                ),
                Call::Reduce(Reduction::Distinct, _) => {
                    require!(
                        is_alone && !has_variables,
                        "aggregate function distinct() cannot be combined with other functions or fields"
                    );
                }
                _ => require!(
                    call.is_selector() || !has_variables,
                    "mixing aggregate and non-aggregate queries is not supported"
                ),
            }
            require!(
                is_alone || !has_variables,
                "mixing multiple selector functions with tags or fields is not supported"
            );
        }
        Ok(())
    }
}

fn tags_in_top(expression: &Expression) -> impl Iterator<Item = &Expression> {
    let arguments = match expression {
        Expression::Call(name, arguments) if name == "top" || name == "bottom" => &arguments[..],
        _ => &[],
    };
    arguments.iter().skip(1).filter(|argument| matches!(argument, Expression::Variable(..)))
}

/// Replaces `*` or a regular expression, alone or as the innermost first argument, by each name that fits.
fn expand(field: &Field, spent_tags: &[String], schema: &Schema) -> Vec<Field> {
    if !has_wildcard(&field.expression) {
        return vec![field.clone()];
    }
    let (mut wildcard, mut function) = (&field.expression, None);
    while let Expression::Call(name, arguments) = wildcard {
        (wildcard, function) = (&arguments[0], Some(name));
    }
    let fields = schema
        .fields
        .iter()
        .filter(|(_, kind)| function.is_none_or(|name| calls::accepts(name, **kind)));
    let tags = schema.tags.iter().filter(|tag| function.is_none() && !spent_tags.contains(tag));
    let mut names: Vec<_> = fields
        .map(|(name, _)| (name, Cast::Field))
        .chain(tags.map(|name| (name, Cast::Tag)))
        .collect();
    names.sort_by_key(|(name, _)| *name);
    names.retain(|(name, cast)| match wildcard {
        Expression::Regex(pattern) => pattern.is_match(name),
        Expression::Wildcard(Some(only)) => only == cast,
        _ => true,
    });
    let expanded = names.into_iter().map(|(name, cast)| Field {
        expression: substituted(&field.expression, Expression::Variable(name.clone(), Some(cast))),
        alias: function.map(|_| format!("{}_{name}", name_of(field))),
    });
    expanded.collect()
}

fn substituted(expression: &Expression, variable: Expression) -> Expression {
    let Expression::Call(name, arguments) = expression else { return variable };
    let first = substituted(&arguments[0], variable);
    Expression::Call(
        name.clone(),
        std::iter::once(first).chain(arguments[1..].iter().cloned()).collect(),
    )
}

fn name_of(field: &Field) -> String {
    fn parts(expression: &Expression) -> Vec<&str> {
        match expression {
            Expression::Variable(name, _) | Expression::Call(name, _) => vec![name],
            Expression::Binary(_, left, right) => [parts(left), parts(right)].concat(),
            _ => Vec::new(),
        }
    }
    field.alias.clone().unwrap_or_else(|| parts(&field.expression).join("_"))
}

/// Aliases stand as written. Any other name that is taken gets `_1`, `_2` and so on.
fn distinct_names(listed: &[(Field, bool)]) -> Vec<String> {
    let mut taken: HashSet<String> =
        listed.iter().filter_map(|(field, _)| field.alias.clone()).collect();
    let names = listed.iter().map(|(field, _)| {
        let base = name_of(field);
        let mut candidates =
            std::iter::once(base.clone()).chain((1..).map(|number| format!("{base}_{number}")));
        candidates
            .find(|name| field.alias.is_some() || taken.insert(name.clone()))
            .unwrap_or_default()
    });
    names.collect()
}
