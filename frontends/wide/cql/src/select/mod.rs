//! `SELECT`: checking it against the table, and deciding how rows are found, grouped and ordered.

mod access;
mod cursor;
mod paging;
mod point;

use std::sync::Arc;

pub(crate) use cursor::Cursor;
use trefoil_wide::schema::{Role, Schema};
use trefoil_wide::value::json;
use trefoil_wide::{Result, Row, Slice, Table, Type, Value, invalid, require};

use crate::expr::{Compiler, Env, Expr};
use crate::functions::aggregate::Aggregate;
use crate::restrictions::Restrictions;
use crate::run::Run;
use crate::syntax::ast::{Select, Term};
use crate::system::SystemTable;
use crate::{Spec, Values};

/// Where rows come from.
#[derive(Clone)]
pub(crate) enum Source {
    Stored(Table),
    System(&'static SystemTable),
}

impl Source {
    pub(crate) fn schema(&self) -> &Schema {
        match self {
            Source::Stored(table) => table,
            Source::System(table) => &table.schema,
        }
    }
}

/// A planned `SELECT`.
pub(crate) struct Query {
    pub source: Source,
    pub restrictions: Restrictions,
    /// The columns of the result.
    pub columns: Arc<[Spec]>,
    /// For `SELECT JSON`, the columns inside the one that is returned.
    json: Option<Vec<Spec>>,
    outputs: Vec<Expr>,
    projection: Projection,
    /// Its table, if it reads just one row, by its key.
    pub point: Option<Table>,
    aggregates: Vec<(Aggregate, Expr)>,
    grouping: Option<Grouping>,
    distinct: bool,
    reversed: bool,
    /// How many clustering columns order the result, when several partitions must be merged.
    merge_depth: Option<usize>,
    per_partition_limit: Option<Expr>,
    limit: Option<Expr>,
}

/// How the outputs come from a row.
enum Projection {
    /// They are all the columns, in order.
    All,
    /// They are the columns at these positions, and none comes twice. So their values are moved, and not copied.
    Picked(Vec<usize>),
    Computed,
}

/// Rows form a group while this many key columns, and the value of a function of the next, stay the same.
struct Grouping {
    key_len: usize,
    bucket: Option<Expr>,
}

impl Query {
    /// Whether it aggregates all rows into one.
    fn is_one_group(&self) -> bool {
        self.grouping.is_none() && !self.aggregates.is_empty()
    }

    /// Every expression that it evaluates on a row.
    fn reads(&self) -> impl Iterator<Item = &Expr> {
        let arguments = self.aggregates.iter().map(|(_, argument)| argument);
        let filters = self.restrictions.filters.iter().map(|test| &test.left);
        self.outputs.iter().chain(arguments).chain(filters)
    }

    /// The result for a row, or for the group that it begins.
    fn project(&self, run: &Run, row: Option<Row>, aggregates: &[Option<Value>]) -> Result<Values> {
        let schema = self.source.schema();
        let values = match (row, &self.projection) {
            (Some(row), Projection::All) => row.into_values(schema),
            (Some(row), Projection::Picked(positions)) => {
                let mut all = row.into_values(schema);
                positions.iter().map(|&position| all[position].take()).collect()
            }
            (row, _) => {
                let env = Env { run, row: row.as_ref().map(|row| (schema, row)), aggregates };
                self.outputs.iter().map(|output| output.eval(&env)).collect::<Result<_>>()?
            }
        };
        let Some(columns) = &self.json else { return Ok(values) };
        let members = columns
            .iter()
            .zip(&values)
            .map(|(column, value)| (json::member_name(&column.name), &column.ty, value.as_ref()));
        Ok(vec![Some(json::object(members)?.into())])
    }

    /// Whether Cassandra sees that nothing can match before it thinks of paging. An empty list of whole rows is not
    /// enough for it while there are static cells to read.
    fn is_moot(&self, partitions: usize, slices: &[Slice]) -> bool {
        let (schema, mut reads_statics) = (self.source.schema(), false);
        for expr in self.reads() {
            expr.visit_columns(&mut |at, _| {
                reads_statics |= schema.columns[at].role == Role::Static
            });
        }
        let has_no_rows =
            slices.is_empty() && !(reads_statics && self.restrictions.names_rows(schema));
        (partitions == 0 || has_no_rows)
            && !self.distinct
            && self.grouping.is_none()
            && self.aggregates.is_empty()
    }

    pub(crate) fn is_brief(&self) -> bool {
        !self.restrictions.partition.is_empty()
            && self.restrictions.filters.is_empty()
            && self.aggregates.is_empty()
            && self.grouping.is_none()
    }

    pub(crate) fn compile(
        compiler: &mut Compiler,
        source: &Source,
        select: &Select,
    ) -> Result<Query> {
        let schema = compiler.schema;
        let (outputs, columns) = outputs(compiler, select)?;
        let aggregates = std::mem::take(&mut compiler.aggregates);
        let mut restrictions = Restrictions::compile(compiler, &select.relations)?;
        let uses_index = access::check(source, &mut restrictions, select.allow_filtering)?;
        let grouping = grouping(compiler, &restrictions, &select.group_by)?;
        let reversed = is_reversed(schema, &restrictions, select, uses_index)?;

        let mut selected = Vec::new();
        for expr in outputs.iter().chain(aggregates.iter().map(|(_, argument)| argument)) {
            expr.visit_columns(&mut |position, _| selected.push(position));
        }
        let selects =
            |role: Role| selected.iter().any(|position| schema.columns[*position].role == role);
        let is_per_partition = !selects(Role::Clustering) && !selects(Role::Regular);
        require!(
            !(is_per_partition
                && selects(Role::Static)
                && restrictions.restricts(schema, Role::Clustering)),
            "clustering columns cannot be restricted when only static columns are selected"
        );
        if select.distinct {
            let restricts_rows = restrictions.restricts(schema, Role::Clustering)
                || restrictions.restricts(schema, Role::Regular);
            let groups_rows = grouping
                .as_ref()
                .is_some_and(|by| by.key_len > schema.partition_key().len() || by.bucket.is_some());
            let selects_key =
                (0..schema.partition_key().len()).all(|position| selected.contains(&position));
            require!(
                is_per_partition && !restricts_rows && !groups_rows,
                "DISTINCT takes only partition key and static columns"
            );
            require!(
                selects_key || !restrictions.partition.is_empty(),
                "DISTINCT must select the whole partition key"
            );
        }
        require!(
            select.per_partition_limit.is_none()
                || !(select.distinct || (grouping.is_none() && !aggregates.is_empty())),
            "PER PARTITION LIMIT goes neither with DISTINCT nor with an aggregate over all rows"
        );

        let last_ordered =
            select.order_by.last().map(|(name, _)| schema.position(name)).transpose()?;
        let merges = restrictions.partition.iter().any(|test| test.is_choice());
        let mut limit = |term: &Option<Term>, name| {
            term.as_ref().map(|term| compiler.term(term, &Type::Int, name)).transpose()
        };
        let (columns, json) = if select.json {
            (vec![Spec::new(schema, "[json]", Type::Text)], Some(columns))
        } else {
            (columns, None)
        };
        let query = Query {
            projection: match select.selectors.is_empty() {
                true => Projection::All,
                false => picked_columns(&outputs, schema)
                    .map_or(Projection::Computed, Projection::Picked),
            },
            point: None,
            per_partition_limit: limit(&select.per_partition_limit, "[per_partition_limit]")?,
            limit: limit(&select.limit, "[limit]")?,
            merge_depth: last_ordered
                .filter(|_| merges)
                .map(|position| position + 1 - schema.partition_key().len()),
            source: source.clone(),
            columns: columns.into(),
            distinct: select.distinct,
            restrictions,
            json,
            outputs,
            aggregates,
            grouping,
            reversed,
        };
        Ok(Query { point: query.find_point_table(), ..query })
    }
}

fn outputs(compiler: &mut Compiler, select: &Select) -> Result<(Vec<Expr>, Vec<Spec>)> {
    let schema = compiler.schema;
    if select.selectors.is_empty() {
        let all = schema.columns.iter().enumerate();
        return Ok(all
            .map(|(at, column)| {
                (Expr::Column(at), Spec::new(schema, &column.name, column.ty.clone()))
            })
            .unzip());
    }
    let output = |(term, alias): &(Term, Option<String>)| {
        let (expr, ty) = compiler.typed(term, None)?;
        let name = match (alias, term, &expr) {
            (Some(alias), ..) => alias.clone(),
            (None, Term::Cast(..), Expr::Column(position)) => {
                schema.columns[*position].name.clone()
            }
            _ => term.to_string(),
        };
        Ok((expr, Spec::new(schema, &name, ty)))
    };
    select.selectors.iter().map(output).collect()
}

/// Only if they are most of the table's, since the value of every column is made.
fn picked_columns(outputs: &[Expr], schema: &Schema) -> Option<Vec<usize>> {
    let mut is_taken = vec![false; schema.columns.len()];
    let position = |output: &Expr| match *output {
        Expr::Column(at) if !std::mem::replace(&mut is_taken[at], true) => Some(at),
        _ => None,
    };
    let picked = outputs.iter().map(position).collect::<Option<Vec<_>>>()?;
    (2 * picked.len() > schema.columns.len()).then_some(picked)
}

/// Checks that `position` is the next key column from `next` on, passing over those pinned to one value.
fn follows(restrictions: &Restrictions, next: usize, position: usize) -> bool {
    next <= position && (next..position).all(|skipped| restrictions.pins(skipped))
}

fn grouping(
    compiler: &mut Compiler,
    restrictions: &Restrictions,
    terms: &[Term],
) -> Result<Option<Grouping>> {
    let schema = compiler.schema;
    let mut grouping = Grouping { key_len: 0, bucket: None };
    for term in terms {
        let (column, is_bucket) = match term {
            Term::Call(name, arguments) if name == "floor" => (arguments.first(), true),
            _ => (Some(term), false),
        };
        let Some(Term::Column(name)) = column else {
            return Err(invalid!("GROUP BY takes columns, and floor() of the last"));
        };
        let position = schema.position(name)?;
        let is_next =
            schema.columns[position].is_key() && follows(restrictions, grouping.key_len, position);
        require!(
            is_next && grouping.bucket.is_none(),
            "GROUP BY takes primary key columns in their order; {name} does not fit"
        );
        grouping.key_len = position + usize::from(!is_bucket);
        grouping.bucket =
            is_bucket.then(|| compiler.typed(term, None)).transpose()?.map(|(expr, _)| expr);
    }
    require!(
        terms.is_empty() || grouping.key_len >= schema.partition_key().len(),
        "GROUP BY needs the whole partition key"
    );
    Ok((!terms.is_empty()).then_some(grouping))
}

fn is_reversed(
    schema: &Schema,
    restrictions: &Restrictions,
    select: &Select,
    uses_index: bool,
) -> Result<bool> {
    let (mut next, mut reversed) = (schema.partition_key().len(), None);
    for (name, descending) in &select.order_by {
        require!(!uses_index, "ORDER BY cannot be used with a secondary index");
        require!(
            !restrictions.partition.is_empty(),
            "ORDER BY needs the partition key restricted by = or IN"
        );
        let position = schema.position(name)?;
        let column = &schema.columns[position];
        let is_next = column.role == Role::Clustering && follows(restrictions, next, position);
        require!(is_next, "ORDER BY takes clustering columns in their order; {name} does not fit");
        let against_table = *descending != column.descending;
        require!(
            *reversed.get_or_insert(against_table) == against_table,
            "ORDER BY must follow the table's order or reverse all of it"
        );
        next = position + 1;
    }
    Ok(reversed.unwrap_or(false))
}
