//! Tests of whole scripts. Expected values are worked out from the Flux manual.

mod language;
mod limits;
mod push_down;
mod tables;

use trefoil_engine::{Engine, ManualClock, Request, Timestamp};
use trefoil_series::{Organization, Precision, Store, TimeSeries, parse_lines};

use crate::{Options, Result};

/// 2024-03-10T12:00:00Z, a Sunday on which clocks in the United States went forward.
const NOW_SECONDS: i64 = 1_710_072_000;

struct Fixture {
    store: Store,
    organization: Organization,
}

impl Fixture {
    /// A bucket `b` holding `lines`, whose times are in seconds.
    fn new(lines: &str) -> Self {
        let clock = ManualClock::new(Timestamp::from_millis(NOW_SECONDS * 1000));
        let options = trefoil_engine::Options::new().clock(clock).background_jobs(false);
        let store =
            Store::new(Engine::in_memory(options.front_end(TimeSeries::new())).unwrap().scope());
        let fixture = Self { organization: store.default_organization().unwrap(), store };
        fixture.write(lines);
        fixture
    }

    /// The same data, folded, for queries that have `bytes` of memory.
    fn with_memory(&self, bytes: usize) -> Self {
        self.store.fold().unwrap();
        let scope = self.store.snapshot().unwrap().transaction().engine().scope();
        let store = Store::new(scope.with_request(Request::with_own_memory(bytes)));
        Self { store, organization: self.organization.clone() }
    }

    fn write(&self, lines: &str) {
        let parsed = parse_lines(lines.as_bytes(), Precision::Seconds);
        assert_eq!(parsed.errors, []);
        self.store
            .write(&self.store.ensure_bucket(&self.organization, "b").unwrap(), &parsed.batch)
            .unwrap();
    }

    fn run(&self, script: &str, options: &Options) -> Result<Vec<crate::Table>> {
        let mut tables = Vec::new();
        let mut keep = |output: crate::Output| {
            tables.push(output.table);
            Ok(())
        };
        crate::run(&self.store, &self.organization, script, options, &mut keep).map(|()| tables)
    }

    /// The cells of `columns` between spaces, rows between commas, and tables between bars.
    fn show(&self, script: &str, columns: &str) -> String {
        let tables = self
            .run(script, &Options::default())
            .unwrap_or_else(|error| panic!("{script}: {error}"));
        let table = |table: &crate::Table| {
            let cell = |name, row| {
                table.find(name).map_or("?".into(), |column| column.get(row).to_string())
            };
            let row =
                |row| columns.split(' ').map(|name| cell(name, row)).collect::<Vec<_>>().join(" ");
            (0..table.len()).map(row).collect::<Vec<_>>().join(", ")
        };
        tables.iter().map(table).collect::<Vec<_>>().join(" | ")
    }

    fn error(&self, script: &str) -> String {
        self.run(script, &Options::default()).expect_err(script).to_string()
    }
}
