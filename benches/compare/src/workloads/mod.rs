//! The work that each contest does.

mod across;
mod fleet;
mod fleet_queries;
mod growth;
mod iot;
mod order_queries;
mod orders;
mod python;
pub(crate) mod records;
mod row_queries;
mod series;
mod three_ways;
pub(crate) mod ycsb;

use anyhow::{Context, Result};

use crate::contest::{Arena, QUERIES};
use crate::readings::{CPU, SENSOR};
use crate::report::Run;
use crate::settings::{Contest, Settings, name};

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    let others = [
        "load",
        QUERIES,
        "mixed",
        "compact",
        "queue",
        "by-site",
        "last-values",
        "aggregate",
        "by-index",
        "add-to-set",
        "expiring",
        "64-writers",
        "all-hosts",
        "one-host",
        "iot",
        "find-one",
        "lookup-or-loop",
        "flux-or-loop",
        "lookup-or-two-queries",
    ];
    ycsb::MIXES.iter().map(|mix| mix.name).chain(others).chain(["idle", "size", "restart"])
}

pub(crate) fn run_all(settings: &Settings, run: &mut Run) -> Result<()> {
    for &contest in &settings.contests {
        let chosen = &settings.durabilities[..];
        // One durability is enough where Trefoil meets only itself, and for the long loads.
        // InfluxDB is only synced, and VictoriaMetrics only relaxed.
        let durabilities = match contest {
            Contest::Fleet => &chosen[chosen.len() - 1..],
            Contest::ThreeWays | Contest::Growth | Contest::Iot => &chosen[..1],
            _ if contest.only_reads() || contest.is_orders() => &chosen[..1],
            _ => chosen,
        };
        for &durability in durabilities {
            eprintln!("{}, {}", name(&contest), name(&durability));
            let outcome = match contest {
                Contest::ThreeWays => three_ways::run(settings, durability, run),
                Contest::Growth => growth::run(settings, durability, run),
                _ => Arena::open(settings, contest, durability, run).and_then(|mut arena| {
                    match contest {
                        Contest::CpuSeries => series::run(&mut arena, CPU),
                        Contest::SensorSeries => series::run(&mut arena, SENSOR),
                        Contest::Orders | Contest::OrderRows => orders::run(&mut arena),
                        Contest::Fleet => fleet::run(&mut arena),
                        Contest::Iot => iot::run(&mut arena),
                        Contest::Python => python::run(&mut arena),
                        Contest::Across => across::run(&mut arena),
                        _ => records::run(&mut arena),
                    }
                }),
            };
            outcome.with_context(|| format!("{}, {}", name(&contest), name(&durability)))?;
        }
    }
    Ok(())
}
