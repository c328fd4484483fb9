//! How a data model plugs into the engine.

use std::any::Any;

use crate::{Engine, Job, Result, Timestamp, Transaction};

/// A data model, registered with [`Options::front_end`](crate::Options::front_end).
///
/// The value lives as long as the engine, so it is the place for the model's caches; reach it with
/// [`Engine::front_end`](crate::Engine::front_end). It must not hold an `Engine`, or the database
/// never closes. Objects of a front end that is not registered stay untouched.
pub trait FrontEnd: Any + Send + Sync {
    /// The [`Definition::FRONT_END`](crate::catalog::Definition::FRONT_END) of its objects.
    fn name(&self) -> &'static str;

    /// Says in one line what an entry of one of its objects or indexes means.
    fn explain(&self, tx: &Transaction, key: &[u8], value: &[u8]) -> Result<String>;

    /// Reports whatever is wrong with one of its objects. The engine has checked the catalog, and that
    /// every key can be read.
    fn verify(&self, _checker: &mut crate::check::Checker, _object: crate::ObjectId) -> Result<()> {
        Ok(())
    }

    /// An object's name as its users know it, where the catalog holds an id in place of some part.
    fn shown_name(&self, _tx: &Transaction, _kind: &str, name: Vec<String>) -> Result<Vec<String>> {
        Ok(name)
    }

    /// Reclaims whatever has expired under `key` by `tx.now()`, index entries included, and returns
    /// when to be asked again: `None` for never, `tx.now()` if a bounded share of the work remains.
    ///
    /// The call is a hint: the record may have changed or gone. It comes from the scheduler, for keys
    /// given to [`expiry::schedule`](crate::expiry::schedule), and from a unique index, for the record
    /// that stands in a new entry's way.
    fn expire(&self, _tx: &Transaction, _key: &[u8]) -> Result<Option<Timestamp>> {
        Ok(None)
    }

    /// Hears that `tx` has dropped an object, of any front end, that was in this [place](crate::rights).
    fn removed(&self, _tx: &Transaction, _place: &[String]) -> Result<()> {
        Ok(())
    }

    /// Rewrites its data into the smallest form, however long that takes, before the file is packed.
    fn compact(&self, _engine: &Engine) -> Result<()> {
        Ok(())
    }

    /// Its background work. Called once, when the database opens.
    fn jobs(&self) -> Vec<Box<dyn Job>> {
        Vec::new()
    }
}
