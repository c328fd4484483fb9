//! Deletes the keys of dropped objects, in batches, in the background.

use crate::key::Parts;
use crate::{
    Direction, Durability, Engine, Family, Job, Key, KeyRange, Next, ObjectId, Result, Timestamp,
    Transaction,
};

const JOB: &str = "reclaim";
const BATCH_KEYS: usize = 2000;
/// Finding a key reads its value too.
const BATCH_BYTES: usize = 8 << 20;

pub(super) fn dropped_prefix() -> Key {
    Key::new(ObjectId::SYSTEM, Family::STATE).with("dropped")
}

pub(super) fn request(tx: &Transaction, id: ObjectId) -> Result<()> {
    tx.wake_on_commit(JOB, Timestamp::MIN);
    tx.put(&dropped_prefix().with(id.0), Vec::new())
}

#[derive(Default)]
pub(crate) struct Reclaimer {
    /// Starting each batch from the object's first key would step over every deletion so far.
    last_deleted: Option<Vec<u8>>,
}

impl Job for Reclaimer {
    fn name(&self) -> &'static str {
        JOB
    }

    fn run(&mut self, engine: &Engine) -> Result<Next> {
        let next;
        (next, self.last_deleted) = engine
            .scope()
            .with_durability(Durability::Relaxed)
            .write(|tx| self.delete_batch(tx))?;
        Ok(next)
    }
}

impl Reclaimer {
    fn delete_batch(&self, tx: &Transaction) -> Result<(Next, Option<Vec<u8>>)> {
        let prefix = dropped_prefix();
        let mut requests = tx.scan(&KeyRange::prefix(&prefix), Direction::Ascending)?;
        let Some((request, _)) = requests.next()? else { return Ok((Next::WhenWoken, None)) };
        let object = ObjectId(Parts::new(&request[prefix.len()..]).uint()?);
        tx.engine().core.scheduler.failures.forget(object);
        let mut range = KeyRange::object(object);
        if let Some(key) = self.last_deleted.as_ref().filter(|key| range.contains(key)) {
            range = range.after(key, Direction::Ascending);
        }
        let mut entries = tx.scan(&range, Direction::Ascending)?;
        let mut freed_bytes = 0;
        for _ in 0..BATCH_KEYS {
            let Some((key, value)) = entries.next()? else {
                return tx.delete(request).map(|()| (Next::Now, None));
            };
            tx.delete(key)?;
            freed_bytes += key.len() + value.len();
            if freed_bytes >= BATCH_BYTES {
                break;
            }
        }
        Ok((Next::Now, Some(entries.current().0.to_vec())))
    }
}
