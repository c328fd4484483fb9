//! One insert, update or delete, and the transactions that it runs in.

use trefoil_engine::{Reads, Scope, Transaction};

use super::change::Change;
use super::writer::Writer;
use super::{BATCH_ITEMS, Outcome, store};
use crate::namespace::Namespace;
use crate::plan::Plan;
use crate::read::Reader;
use crate::{Context, Doc, Result, collection, index};

/// What the statements of one command share.
pub(crate) struct Settings {
    pub(crate) context: Context,
    pub(crate) ordered: bool,
    pub(crate) bypass_validation: bool,
}

pub(crate) struct Statement {
    pub(crate) namespace: Namespace,
    pub(crate) action: Action,
}

/// One write.
#[derive(Clone, Debug)]
pub enum Action {
    /// Inserts a document.
    Insert(Doc),
    /// Updates or deletes what matches.
    Change(Box<Change>),
}

impl From<Change> for Action {
    fn from(change: Change) -> Self {
        Self::Change(Box::new(change))
    }
}

impl Statement {
    pub(super) fn is_multi(&self) -> bool {
        matches!(&self.action, Action::Change(change) if change.multi)
    }

    pub(super) fn is_delete(&self) -> bool {
        matches!(&self.action, Action::Change(change) if change.update.is_none())
    }

    /// Announces the keys that `statements` name. What cannot be looked up is left for them to report.
    pub(super) fn announce<'a>(
        statements: impl Iterator<Item = &'a Self>,
        tx: &Transaction,
        reads: &mut Reads,
    ) {
        let mut last = None;
        for Self { namespace, action } in statements {
            last.take_if(|(name, _)| *name != namespace.parts());
            let (_, collection) = last.get_or_insert_with(|| {
                (namespace.parts(), namespace.find_stored(tx).ok().flatten())
            });
            match (action, collection) {
                (Action::Insert(doc), Some(collection)) => {
                    store::announce_insert(collection, doc, reads)
                }
                (Action::Change(change), Some(collection)) => {
                    let key = Plan::for_bare_id(collection, &change.filter, &change.hints);
                    key.iter().for_each(|key| reads.key(key));
                }
                (_, None) => {}
            }
        }
    }

    /// `inserter` is kept from one statement to the next, to save looking up the same collection.
    pub(super) fn run_on_one<'a>(
        &self,
        tx: &'a Transaction,
        settings: &Settings,
        inserter: &mut Option<Writer<'a>>,
    ) -> Result<Outcome> {
        settings.context.step()?;
        let change = match &self.action {
            Action::Change(change) => change,
            Action::Insert(doc) => {
                let writer = match inserter
                    .take()
                    .filter(|writer| writer.collection.name == self.namespace.parts())
                {
                    Some(writer) => writer,
                    None => {
                        Writer::new(tx, collection::find_or_create(tx, &self.namespace)?, settings)?
                    }
                };
                return inserter.insert(writer).insert(doc).map(|_| Outcome::counting(1));
            }
        };
        let collection = self.namespace.find_stored(tx)?;
        let parsed = change.parse(collection.as_deref(), &settings.context)?;
        let target = parsed
            .targets(&Reader::new(tx.clone(), &self.namespace.database), collection.clone())?
            .next()
            .transpose()?;
        let Some((collection, row)) = collection.zip(target) else {
            return parsed.upsert(tx, &self.namespace, settings);
        };
        let key = store::key_of(tx, &collection, &row.doc.get("_id"))?.unwrap_or_default();
        parsed.apply(&Writer::new(tx, collection, settings)?, &key, row.doc)
    }

    /// Inside a transaction all or none of the documents change. On its own the statement commits
    /// as it goes, and keeps what it did before an error.
    pub(super) fn run_on_many(&self, scope: &Scope, settings: &Settings) -> Result<Outcome> {
        let Action::Change(change) = &self.action else { return Ok(Outcome::default()) };
        let savepoint = scope.transaction().map(|tx| (tx, tx.savepoint()));
        let outcome = self.change_many(change, scope, settings);
        match (outcome, savepoint) {
            (Ok(Outcome { error: Some(error), .. }) | Err(error), Some((tx, savepoint))) => {
                tx.rollback_to(savepoint);
                Err(error)
            }
            (outcome, _) => outcome,
        }
    }

    /// The targets come from one snapshot, so each is visited once however the update moves it.
    fn change_many(&self, change: &Change, scope: &Scope, settings: &Settings) -> Result<Outcome> {
        let reader = Reader::new(scope.read()?, &self.namespace.database);
        let collection = self.namespace.find_stored(&reader.tx)?;
        let parsed = change.parse(collection.as_deref(), &settings.context)?;
        let mut targets = parsed
            .targets(&reader, collection.clone())?
            .map(|row| row.map(|row| row.doc.get("_id").detached()));
        let (mut total, mut ids) = (Outcome::default(), Vec::new());
        while let Some(collection) = collection.as_ref().filter(|_| total.error.is_none()) {
            for id in targets.by_ref().take(BATCH_ITEMS - ids.len()) {
                ids.push(id?);
            }
            if ids.is_empty() {
                break;
            }
            let (done, outcome) = scope.write(|tx| {
                if scope.transaction().is_none() && self.is_delete() {
                    tx.makes_room();
                }
                parsed
                    .apply_batch(&Writer::new(tx, index::current(tx, collection)?, settings)?, &ids)
            })?;
            ids.drain(..done);
            total.add(outcome);
        }
        if total.count == 0 && total.error.is_none() && change.upsert {
            // As a statement on one document, it sees a match that another writer has just made.
            return scope.write(|tx| self.run_on_one(tx, settings, &mut None));
        }
        Ok(total)
    }
}
