//! The checker names each textbook anomaly, and allows what a level allows.

use super::Operation::{Append, Read};
use super::*;

/// Transactions that all overlap and commit.
fn overlapping<const N: usize>(transactions: [&[Operation]; N]) -> Vec<Attempt> {
    let attempt = |operations: &[Operation]| Attempt {
        operations: operations.to_vec(),
        outcome: Outcome::Committed,
        began: 0,
        ended: 1,
    };
    transactions.map(attempt).into()
}

fn cycle(history: &[Attempt], level: Level) -> Vec<Dependency> {
    let Err(Anomaly::Cycle(mut cycle)) = check(history, level) else { panic!("no cycle") };
    cycle.sort_by_key(|(attempt, _)| *attempt);
    cycle.into_iter().map(|(_, why)| why).collect()
}

#[test]
fn write_skew_is_allowed_by_snapshots_alone() {
    let history =
        overlapping([&[Read(1, vec![]), Append(2, 20)], &[Read(2, vec![]), Append(1, 10)]]);
    assert_eq!(check(&history, Level::Snapshot), Ok(()));
    assert_eq!(cycle(&history, Level::Serializable), [Dependency::Anti; 2]);
}

#[test]
fn lost_updates_read_skew_and_long_forks_are_cycles() {
    use Dependency::{Anti, Read as Saw, Write};
    let lost_update = overlapping([
        &[Append(1, 10)],
        &[Read(1, vec![]), Append(1, 11)],
        &[Read(1, vec![10, 11])],
    ]);
    assert_eq!(cycle(&lost_update, Level::Snapshot), [Write, Anti]);
    let read_skew =
        overlapping([&[Append(1, 10), Append(2, 20)], &[Read(1, vec![10]), Read(2, vec![])]]);
    assert_eq!(cycle(&read_skew, Level::Snapshot), [Saw, Anti]);
    let long_fork = overlapping([
        &[Append(1, 10)],
        &[Append(2, 20)],
        &[Read(1, vec![10]), Read(2, vec![])],
        &[Read(1, vec![]), Read(2, vec![20])],
    ]);
    assert_eq!(cycle(&long_fork, Level::Snapshot), [Saw, Saw, Anti, Anti]);
}

#[test]
fn an_acknowledged_append_must_be_seen_but_an_unanswered_one_need_not() {
    let mut history = overlapping([&[Append(1, 10)], &[Read(1, vec![])]]);
    assert_eq!(check(&history, Level::Serializable), Ok(()));
    (history[1].began, history[1].ended) = (2, 3);
    assert_eq!(cycle(&history, Level::Snapshot), [Dependency::Time, Dependency::Anti]);
    history[0].outcome = Outcome::Unknown;
    assert_eq!(check(&history, Level::Serializable), Ok(()));
}

#[test]
fn reads_that_no_state_could_give_are_named() {
    let anomaly = |history: &[Attempt]| check(history, Level::Snapshot).unwrap_err();
    let mut aborted = overlapping([&[Append(1, 10)], &[Read(1, vec![10])]]);
    aborted[0].outcome = Outcome::Aborted;
    assert_eq!(anomaly(&aborted), Anomaly::DirtyRead(1));
    let twice = overlapping([&[Append(1, 10)], &[Read(1, vec![10, 10])]]);
    assert_eq!(anomaly(&twice), Anomaly::DirtyRead(1));
    let partial = overlapping([&[Append(1, 10), Append(1, 11)], &[Read(1, vec![10])]]);
    assert_eq!(anomaly(&partial), Anomaly::PartialRead(1));
    let own = overlapping([&[Append(1, 10), Read(1, vec![])]]);
    assert_eq!(anomaly(&own), Anomaly::UnrepeatableRead(0));
    let forked = overlapping([
        &[Append(1, 10)],
        &[Append(1, 11)],
        &[Read(1, vec![10])],
        &[Read(1, vec![11])],
    ]);
    assert_eq!(anomaly(&forked), Anomaly::ForkedList(1));
}
