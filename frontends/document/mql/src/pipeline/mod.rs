//! Aggregation pipelines, as chains of iterators that pull one row at a time.
//!
//! A stage that must see all of its input, such as a sort or a group, does nothing until its first
//! row is asked for. Stages reach other collections through [`Collections`]. Reading the first
//! collection and writing an [`Output`] are left to the caller.

mod bucket;
mod densify;
mod describe;
mod foreign;
mod full_scan;
mod group;
mod hash_join;
mod join;
mod joining;
mod needs;
mod output;
mod parse;
mod records;
mod reshape;
mod rewrite;
mod sorting;
mod window;

use std::sync::Arc;

pub(crate) use full_scan::FullScan;
pub(crate) use needs::fields_needed;
pub(crate) use output::{Merge, Output, WhenMatched, WhenNotMatched};
pub(crate) use rewrite::{Origin, origin_through};
use trefoil_common::{RowSource, Source};
use trefoil_engine::Reservation;

use crate::expr::Expr;
use crate::input::Input;
use crate::spill::{Sorted, Sorter, holding};
use crate::{Context, Doc, Filter, Path, Projection, Result, SortOrder, Text, Value, bail, error};

/// A document on its way through a query.
#[derive(Clone, Default)]
pub struct Row {
    /// The document.
    pub doc: Doc,
    /// Its relevance, if `$text` found it.
    pub(crate) score: Option<f64>,
}

/// A stream of rows.
pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// The collections of one database, under one snapshot.
pub(crate) trait Collections: Send + Sync {
    /// Runs a pipeline on a collection or a view.
    fn aggregate(&self, collection: &str, pipeline: Pipeline) -> Result<Rows>;

    /// Whether an index finds the documents that have a given value at `path`.
    fn has_index(&self, collection: &str, path: &Path, context: &Context) -> Result<bool>;

    /// Whether each query takes a round trip to the store.
    fn is_remote(&self) -> bool;

    /// Opens a bucket or a table under the same snapshot.
    fn open(&self, source: &Source) -> Result<Arc<dyn RowSource>>;
}

/// A parsed pipeline.
#[derive(Clone)]
pub(crate) struct Pipeline {
    /// The stages in order.
    pub(crate) stages: Vec<Stage>,
    /// A final `$out` or `$merge`.
    pub(crate) output: Option<Output>,
    /// The setting that the stages run in.
    pub(crate) context: Context,
}

/// One stage. Those that MongoDB defines in terms of others are parsed into those others.
#[derive(Clone)]
pub(crate) enum Stage {
    Match(Filter),
    Sort(SortOrder),
    Skip(u64),
    Limit(u64),
    Project(Projection),
    ReplaceRoot(Expr),
    Redact(Expr),
    Unwind(reshape::Unwind),
    Sample(u64),
    Group(group::Group),
    BucketAuto(bucket::BucketAuto),
    Window(window::Window),
    Densify(densify::Densify),
    Lookup(join::Lookup),
    GraphLookup(Box<join::GraphLookup>),
    UnionWith(Text, Pipeline),
    Facet(Vec<(Text, Pipeline)>),
    Documents(Expr),
    From(Source),
    /// `$collStats` or `$indexStats` with its options. The caller supplies its rows.
    Statistics(Text, Doc),
}

impl From<Doc> for Row {
    fn from(doc: Doc) -> Self {
        Self { doc, score: None }
    }
}

impl Row {
    /// Missing for a score of zero: that of a document which another branch of an `$or` found.
    pub(crate) fn text_score(&self) -> Result<Value> {
        self.score
            .map(|score| Value::from((score > 0.0).then_some(score)))
            .ok_or_else(|| error!(40218, "the query needs a text score, and has no $text"))
    }
}

/// A stream of the given documents.
pub(crate) fn rows_of(docs: Vec<Doc>) -> Rows {
    Box::new(docs.into_iter().map(|doc| Ok(doc.into())))
}

/// A stream that is made when its first row is asked for.
fn deferred(make: impl FnOnce() -> Result<Rows> + Send + 'static) -> Rows {
    Box::new(
        std::iter::once_with(make).flat_map(|made| {
            made.unwrap_or_else(|failure| Box::new(std::iter::once(Err(failure))))
        }),
    )
}

/// Replaces each row's document, or drops the row.
fn map_rows(
    input: Rows,
    mut change: impl FnMut(&Row) -> Result<Option<Doc>> + Send + 'static,
) -> Rows {
    Box::new(input.filter_map(move |row| {
        row.and_then(|row| Ok(change(&row)?.map(|doc| Row { doc, ..row }))).transpose()
    }))
}

impl Pipeline {
    /// A pipeline of stages that are already parsed.
    pub(crate) fn of(stages: Vec<Stage>, context: &Context) -> Self {
        Self { stages, output: None, context: context.clone() }
    }

    /// Whether it starts with `$documents` or `$from`, and so reads no collection.
    pub(crate) fn has_own_source(&self) -> bool {
        matches!(self.stages.first(), Some(Stage::Documents(_) | Stage::From(_)))
    }

    /// Removes the filter at the head, so that the caller can answer it from an index.
    pub(crate) fn take_filter(&mut self) -> Result<Filter> {
        let mut combined: Option<Filter> = None;
        while let Some(Stage::Match(filter)) = self.stages.first()
            && (combined.is_none() || filter.search().is_none())
            && let Stage::Match(filter) = self.stages.remove(0)
        {
            combined = Some(match combined {
                Some(earlier) => earlier.and(filter),
                None => filter,
            });
        }
        combined.map_or_else(|| Filter::parse(&Doc::new(), &self.context), Ok)
    }

    /// Chains the stages onto `input`.
    pub(crate) fn run(
        mut self,
        mut input: Rows,
        collections: &Arc<dyn Collections>,
    ) -> Result<Rows> {
        if let Some(Stage::From(source)) = self.stages.first() {
            let source = collections.open(source)?;
            self.stages.remove(0);
            return foreign::run(&*source, self, collections);
        }
        let mut stages = self.stages.into_iter();
        while let Some(stage) = stages.next() {
            let context = self.context.clone();
            input = match (stage, stages.as_slice()) {
                (Stage::Lookup(lookup), [Stage::Unwind(unwind), ..])
                    if unwind.path == lookup.target
                        && !lookup.is_constant()
                        && rewrite::is_enabled() =>
                {
                    let unwind = unwind.clone();
                    stages.next();
                    joining::run(lookup, Some(unwind), input, context, Arc::clone(collections))
                }
                (stage, later) => stage.run(input, later, context, collections)?,
            };
        }
        Ok(input)
    }

    /// Applies the stages of an update to one document.
    pub(crate) fn reshape(&self, mut row: Row) -> Result<Doc> {
        for stage in &self.stages {
            match stage {
                Stage::Project(projection) => row.doc = projection.apply(&row)?,
                Stage::ReplaceRoot(root) => {
                    row.doc = reshape::replace_root(root, Input::Row(&row), &self.context)?
                }
                _ => {}
            }
        }
        Ok(row.doc)
    }
}

/// How many rows these stages read at most.
pub(crate) fn rows_needed(stages: &[Stage]) -> u64 {
    let mut skipped: u64 = 0;
    for stage in stages {
        match stage {
            Stage::Limit(limit) => return skipped.saturating_add(*limit),
            Stage::Skip(skip) => skipped = skipped.saturating_add(*skip),
            stage if stage.is_one_to_one() => {}
            _ => break,
        }
    }
    u64::MAX
}

impl Stage {
    /// Whether it has nothing to do with any collection, bucket or table.
    pub(crate) fn reads_only_its_input(&self) -> bool {
        !matches!(
            self,
            Self::Lookup(_)
                | Self::GraphLookup(_)
                | Self::UnionWith(..)
                | Self::Facet(_)
                | Self::Documents(_)
                | Self::From(_)
                | Self::Statistics(..)
        )
    }

    fn run(
        self,
        input: Rows,
        later: &[Self],
        context: Context,
        collections: &Arc<dyn Collections>,
    ) -> Result<Rows> {
        let collections = Arc::clone(collections);
        Ok(match self {
            Self::Match(filter) if filter.search().is_some() => {
                bail!(17313, "$match with $text must be the first stage, on a collection")
            }
            Self::Match(filter) => {
                map_rows(input, move |row| Ok(filter.matches(&row.doc)?.then(|| row.doc.clone())))
            }
            Self::Sort(order) => sorting::run(input, order, rows_needed(later), context),
            Self::Sample(size) => deferred(move || {
                let mut sorter = Sorter::new(size as usize, &context);
                for row in input {
                    sorter.push(&fastrand::u64(..).to_be_bytes(), &row?)?;
                }
                Ok(Box::new(sorter.finish()?.rows()?.take(size as usize)))
            }),
            Self::Skip(mut left) => Box::new(input.filter(move |row| {
                let skipped = row.is_ok() && left > 0;
                left -= u64::from(skipped);
                !skipped
            })),
            Self::Limit(limit) => Box::new(input.take(limit as usize)),
            Self::Project(projection) => {
                map_rows(input, move |row| projection.apply(row).map(Some))
            }
            Self::ReplaceRoot(root) => map_rows(input, move |row| {
                reshape::replace_root(&root, Input::Row(row), &context).map(Some)
            }),
            Self::Redact(verdict) => {
                map_rows(input, move |row| reshape::redact(&verdict, &row.doc, &row.doc, &context))
            }
            Self::Unwind(unwind) => unwind.run(input, context),
            Self::Group(group) => {
                let demand = group::Demand::of(later);
                deferred(move || group.run(input, demand, &context))
            }
            Self::BucketAuto(buckets) => deferred(move || buckets.run(input, context)),
            Self::Window(window) => window.run(input, context),
            Self::Densify(densify) => deferred(move || densify.run(input, context)),
            Self::Lookup(lookup) => joining::run(lookup, None, input, context, collections),
            Self::GraphLookup(lookup) => lookup.run(input, context, collections),
            Self::UnionWith(name, pipeline) => {
                Box::new(input.chain(deferred(move || collections.aggregate(&name, pipeline))))
            }
            Self::Facet(facets) => deferred(move || {
                let input = Sorted::unchanged(input, &context)?;
                let mut memory = context.request.reservation();
                let facets = facets.into_iter().map(|(name, mut pipeline)| {
                    pipeline.optimize()?;
                    Ok((name, gather(pipeline.run(input.rows()?, &collections)?, &mut memory)?))
                });
                let rows = rows_of(vec![facets.collect::<Result<_>>()?]);
                Ok(holding(rows, memory))
            }),
            Self::Documents(list) => {
                let list = list.evaluate(&Doc::new(), &context)?;
                let mut memory = context.request.reservation();
                memory.grow(list.memory())?;
                let docs = list
                    .as_array()
                    .and_then(|items| items.iter().map(|item| item.as_doc().cloned()).collect());
                let docs =
                    docs.ok_or_else(|| error!(5858203, "$documents needs an array of objects"))?;
                holding(rows_of(docs), memory)
            }
            Self::From(_) => bail!(40602, "$from must be the first stage"),
            Self::Statistics(name, _) => {
                bail!(40602, "{name} must be the first stage, on a collection")
            }
        })
    }
}

/// Collects rows into one array, which cannot spill.
fn gather(rows: Rows, memory: &mut Reservation) -> Result<Value> {
    rows.map(|row| {
        let doc = row?.doc;
        memory.grow(doc.memory())?;
        Ok(doc)
    })
    .collect()
}
