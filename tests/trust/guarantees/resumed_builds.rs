//! An unfinished index build that fails is dropped. One that cannot even be dropped is reported and tried again.

use std::cell::Cell;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
use trefoil_engine::catalog::{self, Definition, Object};
use trefoil_engine::index::{self, Index, Indexed};
use trefoil_engine::{
    Engine, Error, Family, FrontEnd, Job, Key, ManualClock, Options, Result, Timestamp, Transaction,
};

thread_local! {
    static IS_JAMMED: Cell<bool> = const { Cell::new(false) };
}

/// Its catalog entry cannot be stored while it is `fragile` and [`IS_JAMMED`] is set.
#[derive(Clone, Serialize, Deserialize)]
struct Shelf {
    #[serde(serialize_with = "unless_jammed")]
    fragile: bool,
}

fn unless_jammed<S: Serializer>(fragile: &bool, out: S) -> Result<S::Ok, S::Error> {
    if *fragile && IS_JAMMED.get() {
        return Err(serde::ser::Error::custom("jammed"));
    }
    out.serialize_bool(*fragile)
}

impl Definition for Shelf {
    const FRONT_END: &str = "shelves";
    const KIND: &str = "shelf";
    type Index = ();
}

impl Indexed for Shelf {
    type Error = Error;

    fn entries(
        _: &Transaction,
        _: &Object<Self>,
        index: &Index<()>,
        _: &[u8],
        value: &[u8],
    ) -> Result<Vec<Key>> {
        Ok(vec![index.key().with(value.len() as u64)])
    }
}

struct Shelves;

impl FrontEnd for Shelves {
    fn name(&self) -> &'static str {
        Shelf::FRONT_END
    }

    fn explain(&self, _: &Transaction, _: &[u8], _: &[u8]) -> Result<String> {
        Ok(String::new())
    }

    fn jobs(&self) -> Vec<Box<dyn Job>> {
        vec![index::resume_builds::<Shelf>()]
    }
}

#[test]
fn a_resumed_build_that_fails_harms_no_other_and_is_tried_again() {
    let clock = ManualClock::new(Timestamp::from_millis(0));
    let options = Options::new().clock(clock.clone()).background_jobs(false).front_end(Shelves);
    let engine = Engine::in_memory(options).unwrap();
    for name in ["sound", "duplicates", "jammed"] {
        let declare = |tx: &Transaction| {
            let shelf = catalog::create(tx, &[name], Shelf { fragile: name == "jammed" })?;
            for number in [1_u64, 2] {
                tx.put(&Key::new(shelf.id, Family::RECORD).with(number), vec![0])?;
            }
            index::create(tx, &shelf, "by length", name == "duplicates", ())
        };
        engine.scope().write(declare).unwrap();
    }
    let ready = |name| {
        let shelf = catalog::get::<Shelf>(&engine.scope().read().unwrap(), &[name]).unwrap();
        shelf.unwrap().indexes.first().map(|index| index.ready)
    };
    let failing = || engine.job_failures().into_values().sum::<usize>();

    IS_JAMMED.set(true);
    engine.settle().unwrap();
    assert_eq!(["sound", "duplicates", "jammed"].map(ready), [Some(true), None, Some(false)]);
    assert_eq!(failing(), 1);

    IS_JAMMED.set(false);
    clock.advance(Duration::from_secs(60));
    engine.settle().unwrap();
    assert_eq!((ready("jammed"), failing()), (Some(true), 0));
}
