//! Laws of the document model, stated in the syntax of the MongoDB shell.

mod counts;
mod examined;
mod expiry;
mod full_scans;
mod optimizations;
mod pipelines;
mod planner;
mod random_pipelines;
mod requests;
mod rewrites;
pub(crate) mod switches;
mod typed;
mod writes;

use trefoil_engine::{Engine, ManualClock, Options, Scope, Timestamp};

use crate::{Result, Value, front_end, shell};

struct Database {
    engine: Engine,
    clock: ManualClock,
}

impl Database {
    fn new() -> Self {
        Self::with(Options::new())
    }

    fn with(options: Options) -> Self {
        let clock = ManualClock::new(Timestamp::from_millis(0));
        let options = options.clock(clock.clone()).background_jobs(false).front_end(front_end());
        Self { engine: Engine::in_memory(options).unwrap(), clock }
    }

    fn try_run(&self, script: &str) -> Result<Vec<Value>> {
        run_in(&self.engine.scope(), script)
    }

    #[track_caller]
    fn run(&self, script: &str) -> Vec<Value> {
        self.try_run(script).unwrap_or_else(|error| panic!("{script}: {error}"))
    }

    /// What the last statement shows, as one line.
    #[track_caller]
    fn show(&self, script: &str) -> String {
        self.run(script).iter().map(Value::to_string).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn assert_valid(&self) {
        assert_eq!(self.run("db.runCommand({validate: 'c'})")[0].get("errors"), Vec::new().into());
    }
}

fn run_in(scope: &Scope, script: &str) -> Result<Vec<Value>> {
    let mut shown = Vec::new();
    let mut script = shell::Script::new(script, scope.engine().now().millis());
    for statement in script.next_statements(&Default::default())? {
        let execute = |database: &_, command: &_| {
            crate::execute(crate::Request { scope, database, command, receipt: None })
        };
        shown = shell::run(execute, &mut Default::default(), statement)?.collect::<Result<_>>()?;
    }
    Ok(shown)
}

/// A statement that inserts `count` documents with `_id` and `n` from 0 up, and then sets `fields`.
fn numbered(count: usize, fields: &str) -> String {
    format!(
        "db.aggregate([{{$documents: [{{n: {{$range: [0, {count}]}}}}]}}, {{$unwind: '$n'}}, {{$set: {{_id: '$n', {fields}}}}}, {{$merge: 'c'}}])"
    )
}
