//! An update or a delete: finding its documents and changing them.

use std::sync::Arc;

use trefoil_engine::Transaction;

use super::description::Method;
use super::writer::Writer;
use super::{BATCH_BYTES, Outcome, Settings, store};
use crate::collection::{self, Collection};
use crate::namespace::Namespace;
use crate::pipeline::{Pipeline, Rows, Stage};
use crate::plan::Hints;
use crate::read::Reader;
use crate::{
    Context, Doc, Filter, Projection, Result, SortOrder, Update, Value, bail, code, ensure, layout,
};

/// An update or a delete. Its parts are parsed only once the collection's collation is known.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// What the documents must match.
    pub filter: Doc,
    /// Operators, a pipeline or a replacement. Absent for a delete.
    pub update: Option<Value>,
    /// Which elements each `$[name]` stands for.
    pub array_filters: Vec<Doc>,
    /// Variables whose values are taken as they are.
    pub constants: Doc,
    /// Whether it applies to every match, and not only to the first.
    pub multi: bool,
    /// Whether an update inserts a document if none matches.
    pub upsert: bool,
    /// Which match is the first, unless it is empty.
    pub sort: Doc,
    /// How strings compare; if it is empty, as in the collection.
    pub collation: Doc,
    /// The index to use.
    pub hints: Hints,
    /// Asks for the document in the outcome.
    pub returning: Option<Returning>,
}

/// Which form of the document a change returns.
#[derive(Clone, Debug)]
pub struct Returning {
    /// Whether it is the one after the change.
    pub new: bool,
    /// A projection, unless it is empty.
    pub fields: Doc,
}

/// A change, parsed for one collection.
pub(crate) struct Parsed<'a> {
    change: &'a Change,
    filter: Filter,
    update: Option<Update>,
    order: Option<SortOrder>,
    projection: Option<Projection>,
}

impl Change {
    /// Refuses what is malformed whatever the collection, and so fails the whole list.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.update {
            Some(Value::Array(stages)) => Pipeline::check_outline(stages),
            Some(Value::Doc(_)) | None => Ok(()),
            Some(_) => bail!(code::FAILED_TO_PARSE, "an update must be an object or an array"),
        }
    }

    pub(crate) fn parse(
        &self,
        collection: Option<&Collection>,
        context: &Context,
    ) -> Result<Parsed<'_>> {
        let mut context = context.for_part().collated(&self.collation, collection)?;
        self.constants.iter().for_each(|(name, value)| context.define(name, value));
        let update = self
            .update
            .as_ref()
            .map(|spec| Update::parse(spec, &self.array_filters, &context))
            .transpose()?;
        let replaces = update.as_ref().is_some_and(Update::is_replacement);
        ensure!(
            !(self.multi && replaces),
            code::FAILED_TO_PARSE,
            "a replacement cannot be applied to many documents"
        );
        ensure!(
            !self.multi || self.sort.is_empty(),
            code::FAILED_TO_PARSE,
            "an update of many documents takes no sort"
        );
        let filter = Filter::parse_with_search(&self.filter, &context)?;
        let fields = self.returning.as_ref().and_then(|returning| returning.fields.non_empty());
        Ok(Parsed {
            change: self,
            order: self
                .sort
                .non_empty()
                .map(|spec| SortOrder::parse(spec, &context.collation))
                .transpose()?,
            projection: fields.map(|fields| Projection::for_find(fields, &filter)).transpose()?,
            filter,
            update,
        })
    }
}

impl Parsed<'_> {
    /// The documents that the change applies to.
    pub(crate) fn targets(
        &self,
        reader: &Reader,
        collection: Option<Arc<Collection>>,
    ) -> Result<Rows> {
        let Change { filter, collation, hints, .. } = self.change;
        if collation.is_empty()
            && let Some(rows) = reader.point_read(collection.as_deref(), filter, hints)?
        {
            return Ok(rows);
        }
        let mut stages = vec![Stage::Match(self.filter.clone())];
        stages.extend(self.order.clone().map(Stage::Sort));
        stages.extend((!self.change.multi).then_some(Stage::Limit(1)));
        reader.run(collection, Pipeline::of(stages, self.filter.context()), hints)
    }

    pub(super) fn apply(&self, writer: &Writer<'_>, key: &[u8], old: Doc) -> Result<Outcome> {
        let Some(update) = &self.update else {
            store::delete(writer.tx, &writer.collection, key, &old)?;
            return Ok(Outcome { value: self.returned(Some(old), None)?, ..Outcome::counting(1) });
        };
        let (new, touched) = update.apply(&old, &self.filter)?;
        let new = writer.replace(key, &old, &new, Method::of(self.change.update.as_ref()))?;
        let modified = u64::from(new.is_some() || touched);
        let value = self.returned(Some(old.clone()), Some(new.unwrap_or(old)))?;
        Ok(Outcome { modified, value, ..Outcome::counting(1) })
    }

    fn returned(&self, old: Option<Doc>, new: Option<Doc>) -> Result<Option<Doc>> {
        let doc = self
            .change
            .returning
            .as_ref()
            .and_then(|returning| if returning.new { new } else { old });
        doc.map(|doc| {
            self.projection
                .as_ref()
                .map_or(Ok(doc.clone()), |projection| projection.apply(&doc.into()))
        })
        .transpose()
    }

    pub(super) fn upsert(
        &self,
        tx: &Transaction,
        namespace: &Namespace,
        settings: &Settings,
    ) -> Result<Outcome> {
        let Some(update) = self.update.as_ref().filter(|_| self.change.upsert) else {
            return Ok(Outcome::default());
        };
        let doc = update.upsert(&self.filter)?;
        let doc =
            Writer::new(tx, collection::find_or_create(tx, namespace)?, settings)?.insert(&doc)?;
        Ok(Outcome {
            upserted: Some(doc.get("_id")),
            value: self.returned(None, Some(doc))?,
            ..Outcome::counting(1)
        })
    }

    /// Changes one batch of the documents that an earlier snapshot found. Returns how many of them
    /// it dealt with, and stops at the first that fails.
    pub(super) fn apply_batch(
        &self,
        writer: &Writer<'_>,
        ids: &[Value],
    ) -> Result<(usize, Outcome)> {
        let (tx, mut total) = (writer.tx, Outcome::default());
        tx.prefetch(|reads| {
            ids.iter().for_each(|id| reads.key(&layout::record(&writer.collection, id)))
        });
        let size_limit = tx.size_bytes() + BATCH_BYTES;
        for (done, id) in ids.iter().enumerate() {
            if tx.size_bytes() >= size_limit {
                return Ok((done, total));
            }
            let Some((key, doc)) = store::find(tx, &writer.collection, id)? else { continue };
            let savepoint = tx.savepoint();
            let still_matches =
                collection::is_live(tx, &writer.collection, &doc)? && self.filter.matches(&doc)?;
            let outcome = Outcome::catch(if still_matches {
                self.apply(writer, &key, doc)
            } else {
                Ok(Outcome::default())
            })?;
            total.add(outcome);
            if total.error.is_some() {
                tx.rollback_to(savepoint);
                break;
            }
        }
        Ok((ids.len(), total))
    }
}
