//! `trefoil demo`: one story about a fleet of sensors, told across the three models.

mod fleet;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use trefoil::{Database, ErrorKind, Options, TestClock};
use trefoil_commands::{Format, Output, print_keys};
use trefoil_session::Session;
use trefoil_session::answers::Language;

use self::fleet::{DEVICES, HOUR, MINUTE};

const MEMORY_BUDGET_BYTES: usize = 64 << 20;
const HOURS_OF_READINGS: u32 = 24;
const HOURS_TO_EXPIRE: u32 = 3;
const HOT_DEVICE: u32 = 42;

/// Tell one IoT story across documents, time series and rows, on generated data
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil demo demo.trefoil && trefoil inspect demo.trefoil")]
pub(crate) struct Demo {
    /// A new file to keep the story's data in; without it, a temporary file is used
    #[arg(value_name = "DB")]
    path: Option<PathBuf>,
}

impl Demo {
    pub(crate) fn run(self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let path = self.path.clone().unwrap_or_else(|| scratch.path().join("demo.trefoil"));
        trefoil_engine::location::require_file(&path, "the demo")?;
        ensure!(!path.exists(), "{} is already there; name a new file", path.display());

        // The story starts in the past and ends now, so a file that is kept reads on from its last page.
        let now = SystemTime::now() - HOUR * (HOURS_OF_READINGS + HOURS_TO_EXPIRE);
        let clock = TestClock::new(now);
        let options = Options::new().memory_budget(MEMORY_BUDGET_BYTES).test_clock(&clock);
        let db = Database::open_with(&path, options)?;
        let session = Session::new(db.engine());
        let mut story = Story { db, session, clock, now, output: Output::new(Format::Table) };

        story.store_a_day()?;
        story.ask_in_three_languages()?;
        story.commit_across_models()?;
        story.roll_back()?;
        story.let_data_expire()?;
        story.show_keys()?;
        story.db.clone().close()?;
        story.say(&match self.path {
            Some(path) => format!("Next: trefoil serve {}", path.display()),
            None => {
                "Next: trefoil demo demo.trefoil keeps the file, to query, inspect or serve.".into()
            }
        })?;
        Ok(story.output.finish()?)
    }
}

struct Story {
    db: Database,
    /// Prints answers as `trefoil query` does.
    session: Session,
    clock: TestClock,
    now: SystemTime,
    output: Output,
}

impl Story {
    fn store_a_day(&mut self) -> Result<()> {
        self.say(&format!(
            "1. One file, three models\n\
             {DEVICES} devices are documents. Each sends a reading a minute for a day, as points. \
             Alerts will be rows."
        ))?;
        fleet::create(&self.db)?;
        self.db
            .transaction(|tx| (0..DEVICES).try_for_each(|number| fleet::register(tx, number)))?;
        for hour in 0..HOURS_OF_READINGS {
            let start = self.now;
            self.wait(HOUR);
            let points = (0..60).flat_map(|minute| {
                fleet::measure_all(hour * 60 + minute, start + MINUTE * minute + MINUTE / 2)
            });
            self.db.bucket("readings").write(points)?;
        }
        fleet::log_in(&self.db, self.now)?;
        self.census()
    }

    fn ask_in_three_languages(&mut self) -> Result<()> {
        self.say("2. Each model speaks the language of the system that it replaces")?;
        self.mongo("db.devices.find({battery: {$lt: 8}}, {_id: 0}).sort({battery: 1})")?;
        self.flux(
            r#"from(bucket: "readings") |> range(start: -1h) |> group(columns: ["site"]) |> max() |> keep(columns: ["site", "device", "_value"])"#,
        )
    }

    fn commit_across_models(&mut self) -> Result<()> {
        self.say(&format!(
            "3. One transaction\n\
             {} overheats. Its status, its reading and an alert commit together.",
            fleet::serial(HOT_DEVICE)
        ))?;
        self.db.transaction(|tx| fleet::report_overheating(tx, HOT_DEVICE, self.now))?;
        self.mongo(r#"db.devices.find({status: "too hot"}, {_id: 0})"#)?;
        self.flux(
            r#"from(bucket: "readings") |> range(start: -1h, stop: 1s) |> filter(fn: (r) => r._value > 50.0) |> keep(columns: ["device", "_value"])"#,
        )?;
        self.cql("SELECT device, message, ttl(message) FROM iot.alerts")?;
        self.census()
    }

    fn roll_back(&mut self) -> Result<()> {
        self.say(
            "4. A rollback\n\
             An installer stores a first reading and an alert, then registers a serial that is taken.",
        )?;
        let outcome = self.db.transaction(|tx| {
            tx.bucket("readings").write([fleet::reading(7, 20.0)])?;
            fleet::raise_alert(tx, 7, "installed", self.now)?;
            fleet::register(tx, 7)
        });
        match outcome {
            Err(error) if error.kind() == ErrorKind::Duplicate => self.say(&format!(
                "{error}\nThe reading and the alert went with it, so the counts are as before:"
            ))?,
            Err(error) => return Err(error.into()),
            Ok(()) => bail!("the unique index let a serial in twice"),
        }
        self.census()
    }

    fn let_data_expire(&mut self) -> Result<()> {
        self.say(&format!(
            "5. Expiry\n\
             Logins last an hour, alerts two, and readings a day. {HOURS_TO_EXPIRE} hours pass on a test clock."
        ))?;
        self.wait(HOUR * HOURS_TO_EXPIRE);
        self.census()
    }

    fn show_keys(&mut self) -> Result<()> {
        self.say(
            "6. One key layout\n\
             Underneath, every model is ordered keys: object, family, tuple. Here is one of each kind.",
        )?;
        fleet::raise_alert(&self.db, HOT_DEVICE, "cooled down", self.now)?;
        self.db.settle()?;
        let tx = self.session.scope().read()?;
        let mut objects = trefoil_engine::inspect::objects(&tx)?;
        objects.retain(|object| object.id != trefoil_engine::ObjectId::SYSTEM);
        print_keys(&tx, &objects, 1, false, &mut self.output)
    }

    fn wait(&mut self, duration: Duration) {
        self.clock.advance(duration);
        self.now += duration;
    }

    fn say(&mut self, text: &str) -> Result<()> {
        Ok(self.output.lines(text.lines())?)
    }

    fn census(&mut self) -> Result<()> {
        let counts = fleet::census(&self.db)?.map(|(name, count)| (name.to_owned(), count.into()));
        self.output.record(counts.into_iter().collect())?;
        Ok(self.output.end_table()?)
    }

    fn mongo(&mut self, text: &str) -> Result<()> {
        self.say(&format!("mongo> {text}"))?;
        self.session.use_database("iot");
        Ok(self.session.answer(Language::Mongo, text, &mut self.output)?)
    }

    fn flux(&mut self, text: &str) -> Result<()> {
        self.say(&format!("flux> {}", text.replace(" |>", "\n      |>")))?;
        Ok(self.session.answer(Language::Flux, text, &mut self.output)?)
    }

    fn cql(&mut self, text: &str) -> Result<()> {
        self.say(&format!("cql> {text}"))?;
        Ok(self.session.answer(Language::Cql, text, &mut self.output)?)
    }
}
