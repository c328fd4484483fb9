//! However large a row has grown, deleting it is a small write, and its space comes back.

use super::*;

/// A delete that purged all it covers would write several times this much.
const SMALL_WRITE_BYTES: usize = 600 << 10;

/// Partition 1 gets `rows` rows, whose indexed set has the members `0..members`, written at time 10.
fn with_large_rows(rows: usize, members: usize, grace_seconds: u32) -> Db {
    let db = Db::new(&format!(
        "CREATE TABLE t (k int, c int, s set<int>, PRIMARY KEY (k, c)) WITH gc_grace_seconds = {grace_seconds};
         CREATE INDEX ON t (s)"
    ));
    let members = (0..members).map(|member| member.to_string()).collect::<Vec<_>>().join(",");
    for c in 0..rows {
        db.run(&format!(
            "UPDATE t USING TIMESTAMP 10 SET s += {{{members}}} WHERE k = 1 AND c = {c}"
        ));
    }
    db
}

impl Db {
    fn run_small(&self, script: &str) {
        let tx = self.engine.begin(TransactionOptions::new()).unwrap();
        self.run_in(&tx.scope(), script).unwrap();
        assert!(tx.size_bytes() < SMALL_WRITE_BYTES, "{script}: {}", tx.size_bytes());
        tx.commit().unwrap();
    }

    fn assert_sound(&self) {
        let report = trefoil_engine::check::verify(&self.engine).unwrap();
        assert!(report.is_sound(), "{report:?}");
    }
}

#[test]
fn every_delete_of_a_large_row_is_small_and_reclaimed() {
    for delete in [
        "DELETE FROM t WHERE k = 1 AND c = 0",
        "DELETE FROM t WHERE k = 1 AND c = 0 IF EXISTS",
        "DELETE s FROM t WHERE k = 1 AND c = 0",
        "UPDATE t SET s = null WHERE k = 1 AND c = 0",
        "DELETE FROM t WHERE k = 1 AND c < 5",
        "DELETE FROM t WHERE k = 1",
    ] {
        let db = with_large_rows(1, 6000, 100);
        db.run_small(delete);
        assert_eq!(db.run("SELECT * FROM t"), "", "{delete}");
        assert_eq!(db.run("SELECT * FROM t WHERE s CONTAINS 5999"), "", "{delete}");
        db.pass(Duration::from_secs(2));
        assert_eq!(db.data_keys().len(), 1, "{delete}: only its tombstone stays");
        db.pass(Duration::from_secs(100));
        assert_eq!(db.data_keys(), [""; 0], "{delete}");
    }
}

#[test]
fn what_is_not_purged_yet_stays_deleted_without_a_grace_period() {
    for delete in ["DELETE FROM t", "DELETE s FROM t"] {
        let db = with_large_rows(1, 6000, 0);
        db.run_small(&format!("{delete} WHERE k = 1 AND c = 0"));
        db.clock.advance(DAY);
        // This write drops the tombstones that have aged.
        db.run("UPDATE t SET s += {5999} WHERE k = 1 AND c = 0");
        assert_eq!(db.run("SELECT s FROM t"), "[5999]");
        db.assert_sound();
        db.pass(Duration::from_secs(2));
        assert_eq!((db.run("SELECT s FROM t").as_str(), db.data_keys().len()), ("[5999]", 3));
    }
}

#[test]
fn a_purge_passes_over_the_elements_that_outlive_the_delete() {
    let db = with_large_rows(1, 30_000, 0);
    db.run("UPDATE t USING TIMESTAMP 1 SET s += {30000} WHERE k = 1 AND c = 0");
    db.run_small("DELETE FROM t USING TIMESTAMP 5 WHERE k = 1 AND c = 0");
    db.pass(DAY);
    assert_eq!(db.data_keys().len(), 1 + 2 * 30_000);
}

#[test]
fn many_rows_replaced_at_once_share_one_allowance() {
    let db = with_large_rows(8, 1000, 100);
    db.run_small("UPDATE t SET s = {-1} WHERE k = 1 AND c IN (0, 1, 2, 3, 4, 5, 6, 7)");
    assert_eq!(db.run("SELECT s FROM t"), ["[-1]"; 8].join("; "));
    db.pass(Duration::from_secs(2));
    assert_eq!(db.data_keys().len(), 8 * 3);
    db.assert_sound();
}

#[test]
fn a_deleted_partition_is_purged_in_small_steps() {
    let db = with_large_rows(3, 4000, 0);
    db.run("DELETE FROM t WHERE k = 1");
    db.clock.advance(DAY);
    let tx = db.engine.begin(TransactionOptions::new()).unwrap();
    let mut keys = tx.scan(&KeyRange::new([1], [0xff]), Direction::Ascending).unwrap();
    let tombstone = keys.next().unwrap().unwrap().0.to_vec();
    // The tombstone goes before the rows under it are empty.
    while db.engine.scope().read().unwrap().get(&tombstone).unwrap().is_some() {
        let step = db.engine.begin(TransactionOptions::new()).unwrap();
        trefoil_engine::FrontEnd::expire(&Wide, &step, &tombstone).unwrap();
        assert!(step.size_bytes() < SMALL_WRITE_BYTES);
        step.commit().unwrap();
    }
    assert!(db.data_keys().len() > 4000);
    assert_eq!(db.run("SELECT * FROM t"), "");
    db.pass(Duration::from_secs(2));
    assert_eq!(db.data_keys(), [""; 0]);
}
