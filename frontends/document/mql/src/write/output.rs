//! Writing a pipeline's rows: `$out` and `$merge`.

use bson::oid::ObjectId;
use trefoil_engine::{Scope, Transaction, catalog};

use super::description::Method;
use super::writer::Writer;
use super::{BATCH_BYTES, BATCH_ITEMS, Settings, store};
use crate::collection::{self, Collection};
use crate::index::{self, IndexDefinition};
use crate::namespace::Namespace;
use crate::pipeline::{Merge, Pipeline, Rows, Stage, WhenMatched, WhenNotMatched};
use crate::plan::Hints;
use crate::read::Reader;
use crate::{
    Doc, Filter, Result, Value, bail, changes, code, doc, ensure, error, index_spec, staging,
};

/// `scope` under the statement's time limit, so that this ends a wait for another transaction.
fn limited(scope: &Scope, settings: &Settings) -> Scope {
    scope.clone().with_request(settings.context.request.clone())
}

/// Commits the rows in batches. Rows before one that fails stay written.
fn in_batches(
    scope: &Scope,
    mut rows: Rows,
    target: &Namespace,
    settings: &Settings,
    write: impl Fn(&Transaction, &Writer<'_>, &Doc) -> Result<()>,
) -> Result<()> {
    let scope = limited(scope, settings);
    loop {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_ITEMS && bytes < BATCH_BYTES {
            let Some(row) = rows.next().transpose()? else { break };
            bytes += row.doc.size();
            batch.push(row.doc);
        }
        if batch.is_empty() {
            return Ok(());
        }
        scope.write(|tx| {
            let writer = Writer::new(tx, collection::find_or_create(tx, target)?, settings)?;
            let inside = tx.scope();
            Ok::<_, crate::Error>(
                batch.iter().try_for_each(|doc| inside.write(|tx| write(tx, &writer, doc))),
            )
        })??;
    }
}

/// Fills a new collection that has the target's options and indexes, then swaps it in.
pub(crate) fn replace(
    scope: &Scope,
    rows: Rows,
    target: &Namespace,
    settings: &Settings,
) -> Result<()> {
    target.check_creatable()?;
    let staging = Namespace::new(&target.database, format!("tmp.agg_out.{}", ObjectId::new()))?;
    let model = limited(scope, settings).write(|tx| {
        let model = target.find_stored(tx)?;
        ensure!(
            model.as_ref().is_none_or(|model| model.definition.cap.is_none()),
            17152,
            "$out cannot replace the capped collection {target}"
        );
        staging::mark(tx, &staging)?;
        let mut made = collection::create(
            tx,
            &staging,
            model.as_ref().map(|model| model.definition.options.clone()).unwrap_or_default(),
        )?;
        for index in model.iter().flat_map(|model| &model.indexes) {
            made = index::add_to_empty(
                tx,
                &made,
                IndexDefinition::new(index.definition.spec.clone())?,
            )?;
        }
        Ok(model)
    })?;
    let outline = |collection: &Collection| {
        (collection.definition.options.clone(), index_spec::listing(collection, false))
    };
    let swap = |tx: &Transaction| {
        let old = target.find_stored(tx)?;
        let unchanged = old.as_deref().map(outline) == model.as_deref().map(outline);
        ensure!(
            unchanged,
            code::CONFLICTING_OPERATION_IN_PROGRESS,
            "the options or indexes of {target} changed while $out ran"
        );
        ensure!(
            staging::is_marked(tx, &staging)?,
            code::CONFLICTING_OPERATION_IN_PROGRESS,
            "$out was given up, because this server lost touch with the store"
        );
        old.iter().try_for_each(|old| catalog::remove(tx, old))?;
        staging::unmark(tx, &staging)?;
        let filled = staging.require(tx)?;
        catalog::rename(tx, &filled, &target.parts())?;
        changes::renamed(tx, &filled, target)
    };
    let outcome =
        in_batches(scope, rows, &staging, settings, |_, writer, doc| writer.insert(doc).map(drop))
            .and_then(|()| limited(scope, settings).write(swap));
    if outcome.is_err() {
        // This must run even when the time is up.
        scope.write(|tx| {
            staging::unmark(tx, &staging)?;
            collection::remove(tx, &*staging.require(tx)?)
        })?;
    }
    outcome
}

pub(crate) fn merge(
    scope: &Scope,
    rows: Rows,
    target: &Namespace,
    merge: &Merge,
    settings: &Settings,
) -> Result<()> {
    let is_key = |index: &index::Index| {
        let fields = &index.definition.fields;
        let same = fields.len() == merge.on.len()
            && fields.iter().all(|field| merge.on.contains(&field.path));
        let compares_alike = index.definition.collation == settings.context.collation;
        same && compares_alike && index.unique && index.ready && index.definition.partial.is_none()
    };
    let by_id = matches!(&merge.on[..], [only] if only.as_str() == "_id");
    let existing = target.find_stored(&scope.read()?)?;
    let keys = Vec::from_iter(existing.iter().flat_map(|it| &it.indexes).filter(|it| is_key(it)));
    ensure!(
        by_id || !keys.is_empty(),
        51183,
        "$merge needs a unique index on the fields of 'on', with the pipeline's collation"
    );
    // Any number of documents may lack the fields of a sparse index, so a row without them names none.
    let takes_null = by_id || keys.iter().any(|index| !index.definition.sparse);

    in_batches(scope, rows, target, settings, |tx, writer, doc| {
        let mut doc = doc.clone();
        if !doc.contains("_id") && merge.on.iter().any(|path| path.as_str() == "_id") {
            doc.set("_id", Value::ObjectId(ObjectId::new()));
        }
        let conditions = merge.on.iter().map(|path| match path.get(&doc) {
            Value::Array(_) => bail!(51185, "the $merge field '{path}' cannot be an array"),
            value if value.is_nullish() && !takes_null => {
                bail!(
                    51132,
                    "the $merge field '{path}' cannot be null or missing, as its index is sparse"
                )
            }
            value => Ok((path.as_str().into(), doc! { "$eq": value.or_null() }.into())),
        });
        let mut context = settings.context.clone();
        if by_id {
            context.collation = writer.collection.definition.collation.clone();
        }
        let filter = Filter::parse(&conditions.collect::<Result<_>>()?, &context)?;
        let pipeline = Pipeline::of(vec![Stage::Match(filter.clone())], &context);
        let found = Reader::new(tx.clone(), &target.database)
            .run(Some(index::current(tx, &writer.collection)?), pipeline, &Hints::default())?
            .next()
            .transpose()?;
        match (found, merge.when_not_matched) {
            (None, WhenNotMatched::Discard) => Ok(()),
            (None, WhenNotMatched::Fail) => Err(error!(
                code::MERGE_STAGE_NO_MATCHING_DOCUMENT,
                "$merge found no matching document in {target}"
            )),
            (Some(old), _) if merge.when_matched != WhenMatched::Fail => {
                let Some(update) = merge.update(&doc, &context)? else { return Ok(()) };
                let key =
                    store::key_of(tx, &writer.collection, &old.doc.get("_id"))?.unwrap_or_default();
                let method =
                    if update.is_replacement() { Method::Replacement } else { Method::Pipeline };
                writer
                    .replace(&key, &old.doc, &update.apply(&old.doc, &filter)?.0, method)
                    .map(drop)
            }
            // With a match, the insert fails on the unique index, as MongoDB's does.
            _ => writer.insert(&doc).map(drop),
        }
    })
}
