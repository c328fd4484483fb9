//! Loads one size of data and then ten times as much, into a server with a small memory budget.

use std::time::Instant;

use anyhow::Result;

use super::{records, ycsb};
use crate::peers::{self, Setup};
use crate::process::Usage;
use crate::report::{Metric, Run};
use crate::settings::{Contest, Durability, Settings, name};

const BUDGET_MEGABYTES: u32 = 64;

pub(super) fn run(settings: &Settings, durability: Durability, run: &mut Run) -> Result<()> {
    for contest in [Contest::Documents, Contest::Rows] {
        for size in [settings.growth_size, settings.growth_size * 10] {
            let folder = tempfile::tempdir_in(&settings.output)?;
            let setup = Setup { folder: folder.path(), durability };
            let instance = peers::serve_with_memory(&setup, Some(BUDGET_MEGABYTES))?;
            let start = Instant::now();
            records::load(&instance, contest, size)?;
            ycsb::read(&mut *records::connect(&instance, contest, 1)?[0], size - 1)?;
            let peak_bytes = Usage::of(&[instance.servers[0].id()])?.peak_bytes;
            // Much of a small load is still only in the log, and is paid for here.
            instance.stop()?;
            let figures = vec![
                (Metric::Time, start.elapsed().as_secs_f64() * 1e3),
                (Metric::PeakMemory, peak_bytes as f64 / 1e6),
            ];
            let workload = format!("load {} in {BUDGET_MEGABYTES} MiB", name(&contest));
            run.record(Contest::Growth, durability, &workload, &format!("{size} records"), figures);
        }
    }
    Ok(())
}
