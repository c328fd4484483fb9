//! Writing documents through a collection's validator.

use std::sync::Arc;

use trefoil_engine::Transaction;
use trefoil_engine::rights::Right;

use super::description::Method;
use super::validation::Validator;
use super::{Settings, store};
use crate::collection::Collection;
use crate::namespace::check_right;
use crate::{Doc, Result};

/// A collection with its validator, ready to be written to.
pub(crate) struct Writer<'a> {
    pub(super) tx: &'a Transaction,
    pub(super) collection: Arc<Collection>,
    validator: Option<Validator>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        tx: &'a Transaction,
        collection: Arc<Collection>,
        settings: &Settings,
    ) -> Result<Self> {
        check_right(tx.caller(), Right::Write, &collection.name[0])?;
        let validator = if settings.bypass_validation {
            check_right(tx.caller(), Right::Admin, &collection.name[0])?;
            None
        } else {
            Validator::of(&collection, &settings.context)?
        };
        Ok(Self { tx, collection, validator })
    }

    /// Returns the document as stored.
    pub(super) fn insert(&self, doc: &Doc) -> Result<Doc> {
        let doc = store::prepare(doc, self.tx.now())?;
        self.validator.iter().try_for_each(|validator| validator.check(None, &doc))?;
        store::insert(self.tx, &self.collection, &doc)?;
        Ok(doc)
    }

    /// Returns the document as stored, unless nothing changed.
    pub(super) fn replace(
        &self,
        key: &[u8],
        old: &Doc,
        new: &Doc,
        method: Method<'_>,
    ) -> Result<Option<Doc>> {
        let new = new.encoded_within(store::MAX_STORED_DEPTH)?;
        if new == *old {
            return Ok(None);
        }
        self.validator.iter().try_for_each(|validator| validator.check(Some(old), &new))?;
        store::replace(self.tx, &self.collection, key, old, &new, || method.describe(old, &new))?;
        Ok(Some(new))
    }
}
