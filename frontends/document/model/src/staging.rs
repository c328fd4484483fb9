//! The collection that `$out` fills before it takes the target's name.
//!
//! A catalog entry beside it says which process is filling it. One whose process no longer has the
//! database open was cut short by a crash, and is dropped.

use serde::{Deserialize, Serialize};
use trefoil_engine::rights::Right;
use trefoil_engine::{Engine, Error, Instance, Job, Next, Result, Transaction, catalog};

use crate::collection::{self, Definition};
use crate::namespace::Namespace;

#[derive(Clone, Serialize, Deserialize)]
struct Filling {
    process: Instance,
}

impl catalog::Definition for Filling {
    const FRONT_END: &str = crate::front_end::NAME;
    const KIND: &str = "staging";
    const TO_CHANGE: Right = Right::Write;
    type Index = ();
}

/// Notes that this process is filling the collection.
pub fn mark(tx: &Transaction, staging: &Namespace) -> Result<()> {
    catalog::create(tx, &staging.parts(), Filling { process: tx.engine().instance() }).map(drop)
}

/// False if this server was silent for so long that another has dropped what it had filled.
pub fn is_marked(tx: &Transaction, staging: &Namespace) -> Result<bool> {
    Ok(catalog::get::<Filling>(tx, &staging.parts())?.is_some())
}

/// Ends the note that [`mark`] made.
pub fn unmark(tx: &Transaction, staging: &Namespace) -> Result<()> {
    catalog::get::<Filling>(tx, &staging.parts())?.map_or(Ok(()), |mark| catalog::remove(tx, &mark))
}

pub(crate) struct DropAbandoned;

impl Job for DropAbandoned {
    fn name(&self) -> &'static str {
        "abandoned $out"
    }

    fn run(&mut self, engine: &Engine) -> Result<Next> {
        engine.scope().write(|tx| {
            for mark in catalog::list::<Filling>(tx, &[])? {
                if !engine.is_running(mark.definition.process)? {
                    let collection = catalog::get::<Definition>(tx, &mark.name)?;
                    let dropped = collection.map_or(Ok(()), |it| collection::remove(tx, &it));
                    dropped.map_err(Error::front_end)?;
                    catalog::remove(tx, &mark)?;
                }
            }
            Ok(Next::WhenWoken)
        })
    }
}
