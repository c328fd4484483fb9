//! Loads one size of data and then ten times as much, into a server with a small memory budget.

use anyhow::Result;

use super::{records, ycsb};
use crate::peers::{self, Setup};
use crate::process::{Usage, wait_until_quiet};
use crate::report::{Metric, Run};
use crate::settings::{Contest, Durability, Settings, name};

const BUDGET_MEGABYTES: u32 = 64;

pub(super) fn run(settings: &Settings, durability: Durability, run: &mut Run) -> Result<()> {
    for contest in [Contest::Documents, Contest::Rows] {
        for size in [settings.growth_size, settings.growth_size * 10] {
            let folder = tempfile::tempdir_in(&settings.output)?;
            let setup = Setup { folder: folder.path(), durability };
            let instance = peers::serve_with_memory(&setup, Some(BUDGET_MEGABYTES))?;
            let timing = records::load(&instance, contest, size)?;
            ycsb::read(&mut *records::connect(&instance, contest, 1)?[0], size - 1)?;
            let server = [instance.servers[0].id()];
            wait_until_quiet(&server)?;
            let figures = vec![
                (Metric::Time, timing.elapsed.as_secs_f64() * 1e3),
                (Metric::PeakMemory, Usage::of(&server)?.peak_bytes as f64 / 1e6),
            ];
            let workload = format!("load {} in {BUDGET_MEGABYTES} MiB", name(&contest));
            run.record(Contest::Growth, durability, &workload, &format!("{size} records"), figures);
        }
    }
    Ok(())
}
