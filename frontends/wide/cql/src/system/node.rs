//! What this node is called in its cluster of one.

use parking_lot::Mutex;
use trefoil_engine::{FrontEnd, Transaction};

/// Cassandra's default, which drivers' examples name as the local one.
const DEFAULT_DATACENTER: &str = "datacenter1";

/// The names that clients see. Like [`Cql`](crate::Cql), it is registered only to live with its database.
#[derive(Default)]
pub struct Node {
    datacenter: Mutex<Option<String>>,
}

impl FrontEnd for Node {
    fn name(&self) -> &'static str {
        "cql node"
    }

    fn explain(&self, _: &Transaction, key: &[u8], _: &[u8]) -> trefoil_engine::Result<String> {
        Ok(trefoil_engine::key::describe(key))
    }
}

impl Node {
    /// Names its data center until the database closes.
    pub fn set_datacenter(&self, name: &str) {
        *self.datacenter.lock() = Some(name.into());
    }
}

pub(crate) fn datacenter(tx: &Transaction) -> String {
    let named = tx.engine().front_end::<Node>().and_then(|node| node.datacenter.lock().clone());
    named.unwrap_or_else(|| DEFAULT_DATACENTER.into())
}
