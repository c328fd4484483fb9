//! The servers that share a database, which drivers see as the nodes of one cluster.
//!
//! A driver forgets every host that `system.peers` does not list, even one that it was given. So each server stores
//! its addresses, and lists the others. As in Cassandra, one that has stopped stays listed for a while, so that drivers
//! keep trying it and a rolling restart leaves them no moment without a host.
//!
//! A server lists only those that it has itself seen running on this store. The records also travel in a backup, and
//! the clients of a copy must never be sent to the servers of the original.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use trefoil_engine::{
    Direction, Engine, Error, Family, Instance, Key, KeyRange, ObjectId, Result, Timestamp,
    Transaction,
};

const LISTED_FOR: Duration = Duration::from_mins(10);
/// How often the store is asked whether a server still runs.
const ASK_EVERY: Duration = Duration::from_secs(30);

/// Processes with the same text mean the same by a loopback address. Only Linux tells it.
static LOOPBACK: LazyLock<String> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let network = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
    format!("{} {}", boot.trim(), network.display())
});

/// One server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// It changes whenever the server starts.
    pub instance: Instance,
    pub(super) datacenter: String,
    addresses: Vec<SocketAddr>,
    loopback: String,
    /// In microseconds.
    started: i64,
}

impl Node {
    /// The one that is nearest to the address by which a client has reached this server, if it can dial any.
    fn address_for(&self, reached: IpAddr) -> Option<SocketAddr> {
        let can_dial = |address: &&SocketAddr| {
            !address.ip().is_loopback() || reached.is_loopback() && self.loopback == *LOOPBACK
        };
        let nearness = |address: &&SocketAddr| match (address.ip(), reached) {
            (IpAddr::V4(a), IpAddr::V4(b)) => 1 + (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => 1 + (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => 0,
        };
        self.addresses.iter().filter(can_dial).max_by_key(nearness).copied()
    }

    /// The peers of a client that has `reached` this server, by the addresses that it should dial. Of several with one
    /// address, the latest counts.
    pub fn seen_from(nodes: &[Node], reached: SocketAddr) -> BTreeMap<SocketAddr, &Node> {
        let reached = SocketAddr::new(reached.ip().to_canonical(), reached.port());
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_key(|node| node.started);
        let addressed =
            nodes.into_iter().filter_map(|it| Some((it.address_for(reached.ip())?, it)));
        addressed.filter(|(address, _)| *address != reached).collect()
    }
}

/// What one server knows of them all.
#[derive(Default)]
pub(crate) struct Roster {
    own: Mutex<Option<Node>>,
    /// When each of the others was last seen running.
    others: Mutex<HashMap<Instance, (Node, Timestamp)>>,
}

fn prefix() -> Key {
    Key::new(ObjectId::SYSTEM, Family::STATE).with("cql node")
}

fn key_of(node: &Node) -> Key {
    prefix().with(&node.instance[..])
}

fn stored(tx: &Transaction) -> Result<Vec<Node>> {
    let mut entries = tx.scan(&KeyRange::prefix(&prefix()), Direction::Ascending)?;
    let mut nodes = Vec::new();
    while let Some((_, value)) = entries.next()? {
        let node = rmp_serde::from_slice(value);
        nodes.push(node.map_err(|_| Error::damaged("the record of a server"))?);
    }
    Ok(nodes)
}

impl Roster {
    /// Has the others list this server from its next [review](Self::review) on.
    pub(crate) fn join(&self, engine: &Engine, addresses: Vec<SocketAddr>, datacenter: String) {
        let (instance, started) = (engine.instance(), engine.now().micros());
        *self.own.lock() =
            Some(Node { instance, datacenter, addresses, loopback: LOOPBACK.clone(), started });
    }

    /// The other servers.
    pub(crate) fn peers(&self, tx: &Transaction) -> Result<Vec<Node>> {
        if tx.engine().is_shared() {
            self.take_in(tx, stored(tx)?)?;
        }
        Ok(self.listed(tx.now()))
    }

    /// The same. It also removes the records of servers that have stopped, and stores this one's unless that is there.
    pub(crate) fn review(&self, engine: &Engine) -> Result<Vec<Node>> {
        let tx = engine.scope().read()?;
        let nodes = stored(&tx)?;
        let missing = self.own.lock().clone().filter(|own| !nodes.contains(own));
        let stopped = self.take_in(&tx, nodes)?;
        if missing.is_some() || !stopped.is_empty() {
            engine.scope().write(|tx| {
                stopped.iter().try_for_each(|node| tx.delete(&key_of(node)))?;
                missing.iter().try_for_each(|own| {
                    tx.put(&key_of(own), rmp_serde::to_vec_named(own).map_err(Error::front_end)?)
                })
            })?;
        }
        Ok(self.listed(tx.now()))
    }

    /// Returns those that have stopped.
    fn take_in(&self, tx: &Transaction, nodes: Vec<Node>) -> Result<Vec<Node>> {
        let (engine, now, mut stopped) = (tx.engine(), tx.now(), Vec::new());
        for node in nodes.into_iter().filter(|node| node.instance != engine.instance()) {
            let is_recent =
                |(known, seen): &(Node, Timestamp)| *known == node && now.since(*seen) < ASK_EVERY;
            if self.others.lock().get(&node.instance).is_some_and(is_recent) {
                continue;
            }
            if engine.is_running(node.instance)? {
                self.others.lock().insert(node.instance, (node, now));
            } else {
                stopped.push(node);
            }
        }
        Ok(stopped)
    }

    fn listed(&self, now: Timestamp) -> Vec<Node> {
        let mut others = self.others.lock();
        others.retain(|_, (_, seen)| now.since(*seen) < LISTED_FOR);
        others.values().map(|(node, _)| node.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(started: i64, addresses: &str) -> Node {
        Node {
            instance: [started as u8; 12],
            datacenter: String::new(),
            addresses: addresses.split(' ').map(|it| it.parse().unwrap()).collect(),
            loopback: LOOPBACK.clone(),
            started,
        }
    }

    fn seen(nodes: &[Node], reached: &str) -> Vec<String> {
        let peers = Node::seen_from(nodes, reached.parse().unwrap());
        peers.iter().map(|(address, node)| format!("{address} #{}", node.started)).collect()
    }

    #[test]
    fn a_client_is_told_the_address_in_the_network_that_it_came_by() {
        let nodes = [node(1, "127.0.0.1:1 192.0.2.8:1 198.51.100.8:1 [2001:db8::8]:1")];
        for (reached, told) in [
            ("192.0.2.7:2", "192.0.2.8:1 #1"),
            ("[::ffff:192.0.2.7]:2", "192.0.2.8:1 #1"),
            ("198.51.100.200:2", "198.51.100.8:1 #1"),
            ("[2001:db8::7]:2", "[2001:db8::8]:1 #1"),
            ("127.0.0.1:2", "127.0.0.1:1 #1"),
        ] {
            assert_eq!(seen(&nodes, reached), [told]);
        }
    }

    #[test]
    fn a_loopback_address_is_told_only_where_it_means_that_server() {
        let here = node(1, "127.0.0.1:1");
        let elsewhere = Node { loopback: "another machine".into(), ..node(2, "127.0.0.1:2") };
        let nodes = [here, elsewhere];
        assert_eq!(seen(&nodes, "127.0.0.1:3"), ["127.0.0.1:1 #1"]);
        assert!(seen(&nodes, "192.0.2.7:3").is_empty());
    }

    #[test]
    fn a_server_that_has_started_again_is_listed_once_and_never_by_itself() {
        let nodes = [node(2, "192.0.2.8:1"), node(1, "192.0.2.8:1"), node(3, "192.0.2.7:1")];
        assert_eq!(seen(&nodes, "192.0.2.7:1"), ["192.0.2.8:1 #2"]);
    }
}
