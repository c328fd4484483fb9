//! How many keys a statement with a limit reads, at one size and at ten times it.

use trefoil_engine::{Request, trace};

use super::*;

/// Each series has a chunk, which begins and ends a second later than the one before.
fn fleet(devices: usize) -> Context {
    let line = |number: usize| {
        let (device, step) = (number / 128, number % 128);
        format!("m,device=d{device:04},site=s{} v={step}i {}\n", device % 3, device + step)
    };
    let db = holding(&String::from_iter((0..devices * 128).map(line)));
    db.store.fold().unwrap();
    db
}

impl Context {
    /// The answer, and how often a key or a range was read for it.
    fn examine(&self, text: &str) -> (String, usize) {
        let (answer, trace) = trace::record(false, || self.show(text));
        let lines = trace.lines(self.store.snapshot().unwrap().transaction()).unwrap();
        let more = lines.last().and_then(|last| last.strip_prefix("and ")?.strip_suffix(" more"));
        (answer, more.map_or(lines.len(), |more| lines.len() - 1 + more.parse::<usize>().unwrap()))
    }
}

#[test]
fn a_limit_reads_what_it_needs_of_a_fleet() {
    let (small, large) = (fleet(20), fleet(200));
    for (statement, answer) in [
        ("SHOW TAG VALUES WITH KEY = device LIMIT 2 OFFSET 1", "device d0001, device d0002"),
        ("SHOW SERIES LIMIT 1", "m,device=d0000,site=s0"),
        ("SHOW MEASUREMENTS LIMIT 1", "m"),
        ("SHOW TAG KEYS LIMIT 1", "device"),
        ("SELECT count(v) FROM m GROUP BY * SLIMIT 2", "0 128 | 0 128"),
        ("SELECT v FROM m GROUP BY device LIMIT 1 SLIMIT 1 SOFFSET 2", "2 0"),
    ] {
        let found = small.examine(statement);
        assert_eq!((found.0.as_str(), &found), (answer, &large.examine(statement)), "{statement}");
    }
    // Any series may have the first point, so each one's record is read, and a page for each 64. Their chunks are not.
    for statement in ["SELECT * FROM m LIMIT 1", "SELECT * FROM m ORDER BY time DESC LIMIT 3"] {
        assert_eq!(large.examine(statement).1 - small.examine(statement).1, 180 + 3, "{statement}");
    }
}

#[test]
fn a_limit_holds_only_its_rows_and_groups() {
    let db = holding(&String::from_iter(
        (0..5000).map(|it| format!("m,a=x,b=h{it:04} v={it}i {}\n", it % 70)),
    ));
    db.store.fold().unwrap();
    let scope = db.store.scope().clone().with_request(Request::with_own_memory(512 << 10));
    let db = Context { store: Store::new(scope), ..db };
    assert!(db.error("SELECT * FROM m").contains("memory"));
    assert_eq!(
        db.show("SELECT * FROM m ORDER BY time DESC LIMIT 2"),
        "69 x h0069 69, 69 x h0139 139"
    );
    assert_eq!(db.show("SELECT v FROM m GROUP BY b SLIMIT 1 SOFFSET 1"), "1 1");
}
