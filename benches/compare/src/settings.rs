//! What a user can choose, and the profiles that fill in the rest.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use serde::Serialize;

use crate::{peers, workloads};

/// The workloads that the full profile gives long turns, besides YCSB's.
const HEADLINES: [&str; 6] =
    ["mixed", "queue", "by-site", "last-values", "all-hosts", "64-writers"];
const HEADLINE_SECONDS: f64 = 10.0;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Profile {
    /// Trefoil alone, on little data: shows that everything runs and answers rightly
    Smoke,
    /// About five minutes on two cores, with every peer
    Quick,
    /// Over an hour: data past the memory, and turns long enough for merges and for the JVM's compiler
    Full,
}

/// One way into a database, on which peers can be compared.
#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Contest {
    /// Documents, over MongoDB's protocol
    Documents,
    /// Rows, over Cassandra's protocol
    Rows,
    /// Integer CPU metrics, over HTTP
    CpuSeries,
    /// Decimal sensor readings, over HTTP
    SensorSeries,
    /// Orders with random ids and two indexes, as documents
    Orders,
    /// The same orders, as rows
    OrderRows,
    /// Many devices with a reading a minute, over HTTP
    Fleet,
    /// Documents, in process
    EmbeddedDocuments,
    /// Rows, in process
    EmbeddedRows,
    /// One application on all three protocols
    Iot,
    /// Point reads from Python: in process, against pymongo
    Python,
    /// Hourly means of one user's devices: one query, against two servers
    Across,
    /// Trefoil alone: one data set as documents, points and rows
    ThreeWays,
    /// Trefoil alone: ten times the data, past the memory budget
    Growth,
}

impl Contest {
    /// Whether nothing but reads is timed, so that one durability is enough.
    pub(crate) fn only_reads(self) -> bool {
        matches!(self, Self::Python | Self::Across)
    }

    pub(crate) fn is_orders(self) -> bool {
        matches!(self, Self::Orders | Self::OrderRows)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Durability {
    /// Acknowledged once on the disk
    Synced,
    /// Acknowledged before the sync
    Relaxed,
}

impl From<Durability> for trefoil::Durability {
    fn from(durability: Durability) -> Self {
        match durability {
            Durability::Synced => Self::Synced,
            Durability::Relaxed => Self::Relaxed,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Distribution {
    /// A few keys are hot, as in YCSB
    Zipfian,
    /// Every key is as likely
    Uniform,
}

/// A choice as it is spelt on the command line.
pub(crate) fn name(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(clap::Args)]
pub(crate) struct Choices {
    #[arg(long, value_enum, default_value = "quick")]
    profile: Profile,

    /// Run only these contests
    #[arg(long, value_enum, value_delimiter = ',')]
    contest: Vec<Contest>,

    /// Run only these workloads; the data that they need is loaded in any case
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(workloads::names()))]
    workload: Vec<String>,

    /// Start only these peers beside Trefoil; `trefoil` runs it alone
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(peers::names().chain([peers::TREFOIL])))]
    peer: Vec<String>,

    /// Run only at this durability
    #[arg(long, value_enum)]
    durability: Option<Durability>,

    #[arg(long, value_enum, default_value = "zipfian")]
    distribution: Distribution,

    /// How many orders, or records of 1 KB, are loaded; each round of a series contest writes ten times as many lines
    #[arg(long, value_parser = clap::value_parser!(i64).range(200..))]
    size: Option<i64>,

    /// How many devices the fleet has
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    devices: Option<u32>,

    /// How many values the fleet sends in all, rounded to whole minutes
    #[arg(long)]
    values: Option<usize>,

    /// How many clients work at once
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1024))]
    clients: u16,

    /// How long each contender works in each round
    #[arg(long)]
    seconds: Option<f64>,

    /// How many rounds are measured, after one to warm up
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,

    /// The folder for results. The databases lie there too meanwhile, so it chooses the disk
    #[arg(long, default_value = "target/compare")]
    output: PathBuf,
}

#[derive(Serialize)]
pub(crate) struct Settings {
    pub(crate) contests: Vec<Contest>,
    pub(crate) durabilities: Vec<Durability>,
    pub(crate) distribution: Distribution,
    pub(crate) size: i64,
    /// The smaller of the two loads under a small budget.
    pub(crate) growth_size: i64,
    pub(crate) orders: i64,
    pub(crate) devices: usize,
    pub(crate) values: usize,
    pub(crate) clients: usize,
    pub(crate) turn: Duration,
    headline_turn: Duration,
    /// How long a server must do nothing for its merging to count as done.
    pub(crate) quiet: Duration,
    /// The first warm-up of a peer that starts cold.
    pub(crate) cold_start: Duration,
    pub(crate) rounds: u32,
    workloads: Vec<String>,
    /// Those that the user named, each of which must turn out to have run.
    #[serde(skip)]
    pub(crate) named_workloads: Vec<String>,
    peers: Vec<String>,
    #[serde(skip)]
    pub(crate) output: PathBuf,
}

impl Choices {
    pub(crate) fn resolve(self) -> Result<Settings> {
        let (size, growth_size, seconds, rounds, cold_start) = match self.profile {
            Profile::Smoke => (200, 200, 0.02, 1, 0),
            Profile::Quick => (8_000, 8_000, 0.2, 2, 1),
            Profile::Full => (60_000, 30_000, 1.3, 2, 25),
        };
        let (orders, devices, values, headline_seconds, quiet_seconds) = match self.profile {
            Profile::Smoke => (200, 20, 6_000, seconds, 0),
            Profile::Quick => (20_000, 5_000, 1_500_000, seconds, 2),
            // The orders take four times Trefoil's default memory.
            Profile::Full => (2_500_000, 50_000, 15_000_000, HEADLINE_SECONDS, 3),
        };
        let seconds = self.seconds.unwrap_or(seconds);
        ensure!(seconds > 0.0 && seconds <= 3600.0, "--seconds must be above 0, and at most 3600");
        std::fs::create_dir_all(&self.output)
            .with_context(|| format!("cannot make {}", self.output.display()))?;
        fn or_all<T>(chosen: Vec<T>, all: impl IntoIterator<Item = T>) -> Vec<T> {
            if chosen.is_empty() { all.into_iter().collect() } else { chosen }
        }
        let peers = peers::names().filter(|_| self.profile != Profile::Smoke);
        // Starting a JVM again takes a tenth of the quick profile's time.
        let workloads =
            workloads::names().filter(|name| self.profile != Profile::Quick || *name != "restart");
        Ok(Settings {
            contests: or_all(self.contest, Contest::value_variants().to_vec()),
            durabilities: or_all(
                Vec::from_iter(self.durability),
                Durability::value_variants().to_vec(),
            ),
            distribution: self.distribution,
            size: self.size.unwrap_or(size),
            growth_size: self.size.unwrap_or(growth_size),
            orders: self.size.unwrap_or(orders),
            devices: self.devices.unwrap_or(devices) as usize,
            values: self.values.unwrap_or(values),
            headline_turn: Duration::from_secs_f64(self.seconds.unwrap_or(headline_seconds)),
            quiet: Duration::from_secs(quiet_seconds),
            cold_start: Duration::from_secs(cold_start),
            clients: self.clients.into(),
            turn: Duration::from_secs_f64(seconds),
            rounds: self.rounds.unwrap_or(rounds),
            named_workloads: self.workload.clone(),
            workloads: or_all(self.workload, workloads.map(String::from)),
            peers: or_all(self.peer, peers.map(String::from)),
            output: self.output.canonicalize()?,
        })
    }
}

impl Settings {
    pub(crate) fn turn_of(&self, workload: &str) -> Duration {
        if workload.starts_with("ycsb-") || HEADLINES.contains(&workload) {
            self.headline_turn
        } else {
            self.turn
        }
    }

    pub(crate) fn wants_workload(&self, name: &str) -> bool {
        self.workloads.iter().any(|chosen| chosen == name)
    }

    pub(crate) fn wants_peer(&self, name: &str) -> bool {
        name == peers::TREFOIL || self.peers.iter().any(|chosen| chosen == name)
    }
}
