//! Tests of whole statements, on an engine whose clock and jobs move only when told to. What InfluxDB
//! answers is covered by the recorded cases and the differential test under `tests/`.

mod continuous;
mod examined;
mod limits;
mod push_down;
mod statements;

use trefoil_engine::{Engine, ManualClock, Options, Timestamp};
use trefoil_series::{Precision, Store, TimeSeries, parse_lines};
use trefoil_tasks::TaskRunner;

use crate::{Cell, Context, Parameters, Result, Table, parse};

/// Where the clock starts, in seconds.
const START: i64 = 3600;

fn new_clock() -> ManualClock {
    ManualClock::new(Timestamp::from_millis(START * 1000))
}

fn options(clock: &ManualClock, model: TimeSeries) -> Options {
    options_with(clock, model, crate::run_continuous_query)
}

fn options_with(clock: &ManualClock, model: TimeSeries, runner: TaskRunner) -> Options {
    let options = Options::new().clock(clock.clone()).background_jobs(false);
    trefoil_tasks::register(options, model, &[(crate::LANGUAGE, runner)])
}

/// The database `db` in `engine`, made if need be.
fn database(engine: &Engine) -> Context {
    let store = Store::new(engine.scope());
    let organization = store.default_organization().unwrap();
    let context = Context::new(store, organization).defaults(Some("db"), None);
    context.show("CREATE DATABASE db");
    context
}

fn database_with(model: TimeSeries, lines: &str) -> Context {
    let context = database(&Engine::in_memory(options(&new_clock(), model)).unwrap());
    context.write(lines);
    context
}

fn holding(lines: &str) -> Context {
    database_with(TimeSeries::new(), lines)
}

impl Context {
    /// Writes line protocol whose times are in seconds.
    fn write(&self, lines: &str) {
        let parsed = parse_lines(lines.as_bytes(), Precision::Seconds);
        assert_eq!(parsed.errors, []);
        let bucket = self.bucket(&self.store.snapshot().unwrap(), None, None).unwrap();
        self.store.write(&bucket, &parsed.batch).unwrap();
    }

    fn run(&self, text: &str, parameters: &Parameters) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for statement in parse(text, parameters)? {
            self.execute(&statement, &mut tables)?;
        }
        Ok(tables)
    }

    /// Cells between spaces, with times in seconds; rows between commas; series between bars.
    fn show(&self, text: &str) -> String {
        let tables =
            self.run(text, &Parameters::new()).unwrap_or_else(|error| panic!("{text}: {error}"));
        let cell =
            |cell: &Cell| cell.to_json(Some(Precision::Seconds)).to_string().replace('"', "");
        let row = |row: &Vec<Cell>| row.iter().map(cell).collect::<Vec<_>>().join(" ");
        let table = |table: &Table| table.rows.iter().map(row).collect::<Vec<_>>().join(", ");
        tables.iter().map(table).collect::<Vec<_>>().join(" | ")
    }

    fn error(&self, text: &str) -> String {
        self.run(text, &Parameters::new()).expect_err("the statement should fail").to_string()
    }
}
