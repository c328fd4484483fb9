//! Decides whether a history of transactions keeps an isolation level. It knows nothing of Trefoil.
//!
//! Transactions read lists and append distinct items to them. A list shows the order of its appends,
//! so the history shows how transactions depend on each other:
//!
//! | Dependency of B on A | Because |
//! |---|---|
//! | write | B appended just after A |
//! | read | B read up to A's append |
//! | time | B began after A was acknowledged |
//! | anti | A read a list, and B made the next append |
//!
//! The history is serializable if these have no cycle. Under snapshot isolation a transaction is two
//! instants, its snapshot and its commit: an anti-dependency puts A's snapshot before B's commit, and
//! the others put A's commit before B's snapshot. Those must have no cycle.

mod graph;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use self::graph::Graph;

/// Names a list.
pub type List = u64;
/// No item is appended twice in a history.
pub type Item = u64;

/// One step of a transaction.
#[derive(Debug, Clone)]
pub enum Operation {
    /// Added an item to the end of a list.
    Append(List, Item),
    /// Found these items in a list.
    Read(List, Vec<Item>),
}

/// What the client was told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It was acknowledged.
    Committed,
    /// It was refused or rolled back.
    Aborted,
    /// No answer came.
    Unknown,
}

/// One try at a transaction.
#[derive(Debug, Clone)]
pub struct Attempt {
    /// In order.
    pub operations: Vec<Operation>,
    /// How it ended.
    pub outcome: Outcome,
    /// A time before it began, on a clock that all clients share.
    pub began: u64,
    /// A time after it ended.
    pub ended: u64,
}

/// An isolation level. Both require a transaction to see all that was acknowledged before it began.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// Each reads one snapshot, and no two that overlap append to one list.
    Snapshot,
    /// They might have run one at a time.
    Serializable,
}

/// Why one transaction must come before another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the module's table explains them")]
pub enum Dependency {
    Write,
    Read,
    Time,
    Anti,
}

/// What no correct database could have answered. Attempts are named by their place in the history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Anomaly {
    /// The attempt read an item that no one committed to that list, or read it twice.
    DirtyRead(usize),
    /// The attempt read some of another's appends to a list and not the rest.
    PartialRead(usize),
    /// The attempt did not read its own appends, or its reads of one list disagree.
    UnrepeatableRead(usize),
    /// Two reads of the list put its items in different orders.
    ForkedList(List),
    /// Each attempt must come before the next, and the last before the first.
    Cycle(Vec<(usize, Dependency)>),
}

/// Finds an anomaly, if there is one. To show every lost append, end the history by reading every list.
pub fn check(history: &[Attempt], level: Level) -> Result<(), Anomaly> {
    let mut appends: HashMap<Item, (List, usize)> = HashMap::new();
    for (number, attempt) in history.iter().enumerate() {
        for operation in &attempt.operations {
            if let Operation::Append(list, item) = operation {
                appends.insert(*item, (*list, number));
            }
        }
    }
    let mut reads = Vec::new();
    for (number, attempt) in history.iter().enumerate() {
        let own = snapshot_reads(attempt).ok_or(Anomaly::UnrepeatableRead(number))?;
        reads.extend(own.into_iter().map(|(list, items)| (number, list, items)));
    }

    // The longest read of each list gives the order of its writers.
    reads.sort_by_key(|(number, list, items)| (*list, std::cmp::Reverse(items.len()), *number));
    let mut graph = Graph::new(history, level);
    let mut unread: HashMap<List, Vec<usize>> = HashMap::new();
    let seen: HashSet<Item> =
        reads.iter().flat_map(|(_, _, items)| items.iter().copied()).collect();
    for (item, &(list, writer)) in &appends {
        if !seen.contains(item) && history[writer].outcome == Outcome::Committed {
            unread.entry(list).or_default().push(writer);
        }
    }
    for reads in reads.chunk_by(|a, b| a.1 == b.1) {
        let (longest_reader, list, order) = reads[0];
        let mut distinct = HashSet::new();
        let writer_of = |item: &Item| {
            let &(to, writer) = appends.get(item)?;
            (to == list && history[writer].outcome != Outcome::Aborted && distinct.insert(*item))
                .then_some(writer)
        };
        let writers: Vec<usize> = order
            .iter()
            .map(writer_of)
            .collect::<Option<_>>()
            .ok_or(Anomaly::DirtyRead(longest_reader))?;
        let later = unread.remove(&list).unwrap_or_default();
        let next_writers = |place: usize| writers.get(place..=place).unwrap_or(&later);
        for (place, &writer) in writers.iter().enumerate() {
            next_writers(place + 1)
                .iter()
                .for_each(|&next| graph.add(writer, next, Dependency::Write));
        }
        for &(reader, _, items) in reads {
            if !order.starts_with(items) {
                return Err(Anomaly::ForkedList(list));
            }
            let next = next_writers(items.len());
            if let Some(&writer) = writers[..items.len()].last() {
                if next.contains(&writer) {
                    return Err(Anomaly::PartialRead(reader));
                }
                graph.add(writer, reader, Dependency::Read);
            }
            if history[reader].outcome == Outcome::Committed {
                next.iter().for_each(|&next| graph.add(reader, next, Dependency::Anti));
            }
        }
    }
    graph.cycle().map_or(Ok(()), |cycle| Err(Anomaly::Cycle(cycle)))
}

/// What an attempt read of each list, without its own appends. `None` if its reads contradict it.
fn snapshot_reads(attempt: &Attempt) -> Option<HashMap<List, &[Item]>> {
    let (mut reads, mut appended) = (HashMap::new(), HashMap::<List, Vec<Item>>::new());
    for operation in &attempt.operations {
        match operation {
            Operation::Append(list, item) => appended.entry(*list).or_default().push(*item),
            Operation::Read(list, items) => {
                let before = items.strip_suffix(&appended.entry(*list).or_default()[..])?;
                if *reads.entry(*list).or_insert(before) != before {
                    return None;
                }
            }
        }
    }
    Some(reads)
}
