//! Checks a `SELECT` against the schema, and settles everything that does not depend on the points.

use std::collections::BTreeSet;

use trefoil_common::calendar::Zone;
use trefoil_series::time::Windows;
use trefoil_series::{FieldType, Held, Snapshot, TimeRange};

use super::calls::{Call, CallReader, Reduction};
use super::columns::{self, Column};
use super::schema::{Positions, Schema, Variable};
use super::stored::StoredSource;
use crate::condition::Calendar;
use crate::error::require;
use crate::syntax::{Expression, Fill, Page, Select, Source};
use crate::term::Term;
use crate::{Context, Error, Result};

pub(crate) struct Plan {
    pub(super) stored: Vec<StoredSource>,
    pub(super) subqueries: Vec<Plan>,
    pub(super) range: TimeRange,
    pub(super) filter: Option<Filter>,
    /// The tags of `GROUP BY`, sorted.
    pub(super) dimensions: Vec<String>,
    pub(crate) windows: Option<Windows>,
    pub(super) calls: Vec<Call>,
    /// Selected outside any call.
    pub(super) variables: Vec<Variable>,
    /// The type of each call, then of each variable.
    pub(super) slot_types: Vec<Option<FieldType>>,
    pub(super) columns: Vec<Column>,
    pub(super) time_column: String,
    pub(super) fill: Fill,
    pub(super) descending: bool,
    pub(super) row_page: Page,
    pub(super) series_page: Page,
    pub(super) zone: Zone,
    /// Shared with its subqueries.
    pub(super) memory: Held,
}

/// `WHERE` without its conditions on time.
pub(super) struct Filter {
    pub(super) condition: Expression,
    pub(super) term: Term,
    pub(super) variables: Vec<Variable>,
}

/// What a subquery takes from the query around it.
struct Outer {
    memory: Held,
    dimensions: Vec<Expression>,
    windows: Option<Windows>,
    descending: Option<bool>,
    zone: Option<Zone>,
}

impl Plan {
    /// Plans `select`, confined to `within`.
    pub(crate) fn new(context: &Context, select: &Select, within: TimeRange) -> Result<Self> {
        let memory = Held::new(context.store.request());
        let outer =
            Outer { memory, dimensions: Vec::new(), windows: None, descending: None, zone: None };
        let mut plan = Self::under(&outer, context, &context.store.snapshot()?, select)?;
        plan.range = plan.range.intersect(within);
        Ok(plan)
    }

    fn under(
        outer: &Outer,
        context: &Context,
        snapshot: &Snapshot,
        select: &Select,
    ) -> Result<Self> {
        let zone = select.zone.clone().or(outer.zone.clone()).unwrap_or(Zone::UTC);
        let calendar = Calendar { now: snapshot.now(), zone: zone.clone() };
        let (mut range, condition) = calendar.split(select.condition.as_ref())?;
        let (own_windows, mut tags) = split_dimensions(&select.dimensions, &calendar)?;
        tags.extend(outer.dimensions.iter().cloned());
        if own_windows.is_some() && range.stop == TimeRange::ALL.stop && outer.windows.is_none() {
            range.stop = calendar.now.saturating_add(1);
        }
        let descending = outer.descending.or(select.descending).unwrap_or(false);
        require!(
            select.descending.is_none_or(|own| own == descending),
            "subqueries must be ordered in the same direction as the query itself"
        );
        let windows = own_windows.clone().or(outer.windows.clone());

        // `GROUP BY *` outside means the tags that the subquery has, not all those of its sources.
        let named_tags = tags.iter().filter(|tag| !columns::has_wildcard(tag)).cloned().collect();
        let inner = Outer {
            memory: outer.memory.part(),
            dimensions: named_tags,
            windows: windows.clone(),
            descending: Some(descending),
            zone: Some(zone.clone()),
        };
        let (mut stored, mut subqueries) = (Vec::new(), Vec::new());
        for source in &select.sources {
            match source {
                Source::Measurement(measurement) => {
                    stored.extend(StoredSource::find(context, snapshot, measurement)?)
                }
                Source::Subquery(select) => {
                    subqueries.push(Self::under(&inner, context, snapshot, select)?)
                }
            }
        }
        let mut schema = schema_of(&stored, &subqueries);
        // Listing the tags reads the index and all that is staged, and most queries can do without.
        if tags.iter().any(columns::has_wildcard)
            || select.fields.iter().any(|field| schema.may_name_a_tag(&field.expression))
        {
            for source in &stored {
                schema.tags.extend(source.tag_keys()?);
            }
        }
        let dimensions = expand_dimensions(&tags, &schema);

        let window_width = windows.as_ref().map(|windows| windows.width);
        let reader = CallReader {
            schema: &schema,
            window_width,
            windows_are_inherited: own_windows.is_none(),
        };
        // After a wildcard in `GROUP BY`, one in `SELECT` takes no tag at all.
        let spent_tags = match tags.iter().any(columns::has_wildcard) {
            true => schema.tags.iter().cloned().collect(),
            false => dimensions.clone(),
        };
        let selected = columns::select(&select.fields, &spent_tags, &reader)?;
        let has_calls = !selected.calls.is_empty()
            || select.fields.iter().any(|field| is_call_on_wildcard(&field.expression));
        check_clauses(select, &selected.calls, has_calls, own_windows.is_some())?;
        let time_field = select.fields.iter().rev().find(|field| field.expression.is_time());
        // The outer query would only drop a subquery's empty windows.
        let skips_empty_windows =
            outer.descending.is_some() && has_calls && select.fill == Fill::Null;
        Ok(Self {
            filter: condition.map(|condition| Filter::new(condition, &schema)).transpose()?,
            slot_types: selected.slot_types(&schema),
            time_column: time_field
                .and_then(|field| field.alias.clone())
                .unwrap_or_else(|| "time".to_owned()),
            fill: if skips_empty_windows { Fill::None } else { select.fill.clone() },
            calls: selected.calls,
            variables: selected.variables,
            columns: selected.columns,
            row_page: select.rows,
            series_page: select.series,
            stored,
            subqueries,
            range,
            dimensions,
            windows,
            descending,
            zone,
            memory: outer.memory.part(),
        })
    }

    /// `range`, and `count` windows before it in the order of reading.
    pub(super) fn extended(&self, mut range: TimeRange, count: i64) -> TimeRange {
        let extra = self.windows.as_ref().map_or(0, |windows| windows.width.saturating_mul(count));
        if self.descending {
            range.stop = range.stop.saturating_add(extra);
        } else {
            range.start = range.start.saturating_sub(extra);
        }
        range.intersect(TimeRange::ALL)
    }
}

impl Filter {
    fn new(condition: Expression, schema: &Schema) -> Result<Self> {
        let (mut variables, mut positions) = (Vec::new(), Positions::default());
        let term = Term::bind(&condition, &mut |leaf| match leaf {
            Expression::Variable(name, cast) => {
                Ok(positions.of(&mut variables, name.clone(), schema.resolve(name, *cast)))
            }
            Expression::Call(name, _) => {
                Err(Error::invalid(format!("invalid function call in condition: {name}()")))
            }
            _ => Err(Error::invalid("a regex in a condition must follow =~ or !~")),
        })?;
        Ok(Self { condition, term, variables })
    }
}

fn is_call_on_wildcard(expression: &Expression) -> bool {
    matches!(expression, Expression::Call(name, _) if crate::term::Math::named(name).is_none())
        && columns::has_wildcard(expression)
}

fn check_clauses(
    select: &Select,
    calls: &[Call],
    has_calls: bool,
    has_windows: bool,
) -> Result<()> {
    require!(has_calls || !has_windows, "GROUP BY requires at least one aggregate function");
    require!(
        has_calls || !matches!(select.fill, Fill::None | Fill::Linear),
        "fill(none) and fill(linear) must be used with a function"
    );
    if let [Call::Reduce(Reduction::Extremes { count, .. }, _)] = calls {
        let limit = select.rows.limit;
        require!(
            limit == 0 || *count <= limit,
            "limit ({count}) in top or bottom can not be larger than the LIMIT ({limit}) in the select statement"
        );
    }
    Ok(())
}

/// Without the tags of stored sources.
fn schema_of(stored: &[StoredSource], subqueries: &[Plan]) -> Schema {
    let mut schema = Schema::default();
    for source in stored {
        source.fields.iter().for_each(|(name, kind)| schema.add_field(name, *kind));
    }
    for subquery in subqueries {
        for column in &subquery.columns {
            column.value_type.into_iter().for_each(|kind| schema.add_field(&column.name, kind));
        }
        schema.tags.extend(subquery.dimensions.iter().cloned());
    }
    schema
}

fn split_dimensions(
    dimensions: &[Expression],
    calendar: &Calendar,
) -> Result<(Option<Windows>, Vec<Expression>)> {
    let (mut windows, mut tags) = (None, Vec::new());
    for dimension in dimensions {
        match dimension {
            Expression::Call(name, arguments) if name == "time" => {
                require!(windows.is_none(), "multiple time dimensions not allowed");
                require!(
                    matches!(arguments.len(), 1 | 2),
                    "time dimension expected 1 or 2 arguments"
                );
                require!(
                    !matches!(arguments[0], Expression::Value(_) | Expression::Call(..)),
                    "time dimension must have duration argument"
                );
                let width = calendar.instant(&arguments[0])?;
                require!(width > 0, "time dimension must have a positive duration");
                let offset = arguments.get(1).map_or(Ok(0), |offset| calendar.instant(offset))?;
                windows =
                    Some(Windows { width, offset: offset % width, zone: calendar.zone.clone() });
            }
            Expression::Variable(..) | Expression::Wildcard(_) | Expression::Regex(_) => {
                require!(
                    !dimension.is_time(),
                    "time() is a function and expects at least one argument"
                );
                tags.push(dimension.clone());
            }
            _ => return Err(Error::invalid("only time and tag dimensions allowed")),
        }
    }
    Ok((windows, tags))
}

fn expand_dimensions(tags: &[Expression], schema: &Schema) -> Vec<String> {
    let mut names = BTreeSet::new();
    for tag in tags {
        match tag {
            Expression::Variable(name, _) => names.extend([name]),
            Expression::Regex(pattern) => {
                names.extend(schema.tags.iter().filter(|name| pattern.is_match(name)))
            }
            _ => names.extend(&schema.tags),
        }
    }
    names.into_iter().cloned().collect()
}
