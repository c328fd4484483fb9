//! Buckets and tables as the source of a pipeline.
//!
//! The filter at the head of the pipeline tells the source which rows it may skip, and then runs on
//! the rest as it would on any documents. If a sort with a limit comes next, and the source has its series or
//! partitions in that order, only the start of each is read. The sort then runs on those rows.

use std::sync::Arc;

use trefoil_common::{Condition, Order, RowSource, Source, Test as Wanted, Windows};

use super::{Collections, Pipeline, Row, Rows, Stage, rows_needed};
use crate::code::{BAD_VALUE, FAILED_TO_PARSE};
use crate::expr::Expr;
use crate::filter::{Comparison, Node, Test};
use crate::{Collation, Doc, Options, Path, Result, Value, bail, ensure, error};

const UNITS: [(&str, i64); 5] =
    [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

/// Whether this stands for a bucket or a table where a collection's name could.
pub(super) fn is_source(spec: &Value) -> bool {
    spec.as_doc().is_some_and(|spec| spec.contains("bucket") || spec.contains("table"))
}

/// Reads `{table}` or `{bucket, org, every, fn}`.
pub(super) fn parse(owner: &str, spec: &Value) -> Result<Source> {
    ensure!(is_source(spec), FAILED_TO_PARSE, "{owner} takes {{bucket: name}} or {{table: name}}");
    if spec.get("bucket").is_missing() {
        let name = Options::of(owner, spec, "table")?.required("table", Options::text)?;
        return Ok(Source::Table { name: name.to_string() });
    }
    let options = Options::of(owner, spec, "bucket org every fn")?;
    let nanoseconds = options.text("every")?.map(|every| {
        width(&every).ok_or_else(|| {
            error!(BAD_VALUE, "'every' is a count of ms, s, m, h or d, as in '15m', not '{every}'")
        })
    });
    let windows = match (nanoseconds, options.text("fn")?) {
        (None, None) => None,
        (Some(_), None) => bail!(FAILED_TO_PARSE, "{owner} takes 'every' only with 'fn'"),
        (nanoseconds, Some(aggregate)) => Some(Windows {
            nanoseconds: nanoseconds.transpose()?,
            aggregate: aggregate.to_string(),
        }),
    };
    Ok(Source::Bucket {
        organization: options.text("org")?.map(|name| name.to_string()),
        name: options.required("bucket", Options::text)?.to_string(),
        windows,
    })
}

fn width(text: &str) -> Option<i64> {
    let (count, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit())?);
    let millis = UNITS.iter().find(|it| it.0 == unit)?.1;
    count.parse::<i64>().ok()?.checked_mul(millis * 1_000_000).filter(|&width| width > 0)
}

/// Runs `pipeline` on the rows of `source`.
pub(super) fn run(
    source: &dyn RowSource,
    mut pipeline: Pipeline,
    collections: &Arc<dyn Collections>,
) -> Result<Rows> {
    let (filter, context) = (pipeline.take_filter()?, pipeline.context.clone());
    let mut found = Conditions { collation: &context.collation, all: Vec::new() };
    filter.root().conjuncts().iter().for_each(|node| found.add_node(node));
    let conditions = found.all;
    let sorted = match limited_order(&pipeline).filter(|_| filter.search().is_none()) {
        Some((order, limit)) => source.read_sorted(&conditions, None, &order)?.zip(Some(limit)),
        None => None,
    };
    let convert = move |row: trefoil_common::Result<trefoil_common::Row>| {
        context.step()?;
        Ok(Row::from(Doc::from_neutral(row?)?))
    };
    let Some((runs, limit)) = sorted else {
        pipeline.stages.insert(0, Stage::Match(filter));
        return pipeline.run(Box::new(source.read(&conditions, None)?.map(convert)), collections);
    };
    let filter = Arc::new(filter);
    let rows = runs.flat_map(move |run| {
        let run = run.unwrap_or_else(|failure| Box::new(std::iter::once(Err(failure))));
        let filter = Arc::clone(&filter);
        let passed = move |row: Result<Row>| {
            row.and_then(|row| Ok(filter.matches(&row.doc)?.then_some(row))).transpose()
        };
        run.map(convert.clone()).filter_map(passed).take(limit)
    });
    pipeline.run(Box::new(rows), collections)
}

/// The sort that the pipeline begins with and how many of its rows are needed, if a source can be asked for those.
fn limited_order(pipeline: &Pipeline) -> Option<(Vec<Order>, usize)> {
    let [Stage::Sort(order), later @ ..] = &pipeline.stages[..] else { return None };
    let limit = Some(rows_needed(later)).filter(|&limit| limit < u64::MAX)?;
    let term = |(path, descending)| Some(Order { column: column(path)?, descending });
    let order = order.paths()?.into_iter().map(term).collect::<Option<_>>()?;
    pipeline.context.collation.is_simple().then_some((order, usize::try_from(limit).ok()?))
}

/// What must hold for a row that passes a filter.
struct Conditions<'a> {
    collation: &'a Collation,
    all: Vec<Condition>,
}

impl Conditions<'_> {
    fn add_node(&mut self, node: &Node) {
        let condition = match node {
            Node::Field(path, Test::Compare(comparison, value)) => {
                self.compare(path, *comparison, value)
            }
            Node::Field(path, Test::In(values, patterns)) if patterns.is_empty() => {
                self.among(path, values.values())
            }
            Node::Expr(expr) => return self.add_expr(expr),
            _ => None,
        };
        self.all.extend(condition);
    }

    fn add_expr(&mut self, expr: &Expr) {
        let (path, comparison, value) = match expr {
            Expr::And(terms) => return terms.iter().for_each(|term| self.add_expr(term)),
            Expr::Compare(comparison, sides) => match &**sides {
                [Expr::Field(path), Expr::Literal(value)] => (path, *comparison, value),
                [Expr::Literal(value), Expr::Field(path)] => (path, comparison.flipped(), value),
                _ => return,
            },
            _ => return,
        };
        // In an expression null is less than any value, and not beyond comparing.
        let or_null = matches!(comparison, Comparison::Lt | Comparison::Lte);
        let condition = self.compare(path, comparison, value);
        self.all.extend(condition.map(|it| Condition { or_null: it.or_null || or_null, ..it }));
    }

    fn compare(&self, path: &Path, comparison: Comparison, value: &Value) -> Option<Condition> {
        let side = match comparison {
            Comparison::Eq => return self.among(path, [value]),
            Comparison::Lt | Comparison::Lte => Wanted::AtMost,
            Comparison::Gt | Comparison::Gte => Wanted::AtLeast,
        };
        Condition::bound(column(path)?, side, self.operand(value)?)
    }

    fn among<'v>(
        &self,
        path: &Path,
        values: impl IntoIterator<Item = &'v Value>,
    ) -> Option<Condition> {
        let values = values.into_iter().map(|it| self.operand(it)).collect::<Option<Vec<_>>>()?;
        Condition::among(column(path)?, values)
    }

    fn operand(&self, value: &Value) -> Option<trefoil_common::Value> {
        let operand = value.to_neutral().ok()?;
        // A source compares texts byte by byte, and knows nothing of the types that only BSON has.
        let is_plain = value.as_str().is_some() && self.collation.is_simple();
        (is_plain || !matches!(operand, trefoil_common::Value::Text(_))).then_some(operand)
    }
}

fn column(path: &Path) -> Option<trefoil_common::Name> {
    (path.parts().len() == 1).then(|| path.as_str().into())
}
