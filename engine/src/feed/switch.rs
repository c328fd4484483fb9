//! Switching the feed on and off.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NAME, entry};
use crate::catalog::{self, Object};
use crate::rights::Right;
use crate::{Engine, Error, ObjectId, Result, Scope, Timestamp, Transaction, queue};

const ENTRY: [&str; 1] = ["changes"];

/// How much history is kept: a day's, or 256 MiB if that is less, unless set otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Retention {
    /// Older changes go.
    pub age: Duration,
    /// Beyond this size the oldest changes go.
    pub bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_secs(24 * 3600), bytes: 256 << 20 }
    }
}

impl Retention {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps changes for at most this long.
    pub fn max_age(self, age: Duration) -> Self {
        Self { age, ..self }
    }

    /// Keeps at most about this much, and never more than an eighth of the file's size limit.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(super) retention: Retention,
    /// A reader switched it on, so it goes off again once nobody reads it.
    pub(super) on_demand: bool,
}

impl catalog::Definition for Settings {
    const FRONT_END: &str = NAME;
    const KIND: &str = "feed";
    type Index = ();
}

/// The feed, if it is on. It binds every writer, whatever their rights.
pub(crate) fn find(tx: &Transaction) -> Result<Option<Arc<Object<Settings>>>> {
    catalog::get(&tx.clone().for_caller(None), &ENTRY)
}

/// What is kept, if the feed is on.
pub fn retention(scope: &Scope) -> Result<Option<Retention>> {
    Ok(find(&scope.read()?)?.map(|feed| feed.definition.retention))
}

/// Switches the feed on until [`switch_off`], or changes what it keeps. It commits on its own.
pub fn switch_on(scope: &Scope, retention: Retention) -> Result<()> {
    let settings = Settings { retention, on_demand: false };
    as_administrator(scope)?.write(|tx| {
        let Some(feed) = find(tx)? else { return create(tx, settings.clone()) };
        tx.makes_room();
        tx.wake_on_commit(NAME, Timestamp::MIN);
        catalog::alter(tx, &feed, |feed| feed.definition = settings.clone()).map(drop)
    })
}

/// Switches the feed off and drops its history. It commits on its own.
pub fn switch_off(scope: &Scope) -> Result<()> {
    as_administrator(scope)?
        .write(|tx| find(tx)?.map_or(Ok(()), |feed| catalog::remove(tx, &feed)))?;
    scope.engine().core.feed_bell.ring();
    Ok(())
}

fn as_administrator(scope: &Scope) -> Result<Scope> {
    scope.require(Right::Admin, &[""; 0], "the change feed")?;
    Ok(scope.engine().scope())
}

pub(super) fn switch_on_for_reader(engine: &Engine) -> Result<()> {
    let settings = Settings { retention: Retention::new(), on_demand: true };
    if engine.is_standby() && find(&engine.scope().read()?)?.is_none() {
        let name = "of this standby, which only its primary can switch on,".to_owned();
        return Err(Error::NotFound { kind: "the change feed", name });
    }
    engine
        .scope()
        .write(|tx| if find(tx)?.is_some() { Ok(()) } else { create(tx, settings.clone()) })
}

/// Drops a history that may have gaps, so that no reader goes past one unawares.
pub(crate) fn restart(engine: &Engine) -> Result<()> {
    engine
        .scope()
        .write(|tx| find(tx)?.map_or(Ok(()), |feed| begin(tx, catalog::truncate(tx, &feed)?.id)))
}

fn create(tx: &Transaction, settings: Settings) -> Result<()> {
    begin(tx, catalog::create(tx, &ENTRY, settings)?.id)
}

fn begin(tx: &Transaction, feed: ObjectId) -> Result<()> {
    let just_before = Timestamp::from_micros(tx.now().micros().saturating_sub(1));
    queue::append(tx, feed, entry::encode_base(tx.now(), just_before))
}
