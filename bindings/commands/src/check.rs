//! `trefoil check`: verifies a whole database.

use anyhow::{Result, ensure};
use trefoil_engine::{Options, check};

use crate::database::DatabaseArguments;
use crate::output::{Format, Output};

/// Verify every checksum, index and catalog entry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil check data.trefoil")]
pub struct Check {
    #[command(flatten)]
    database: DatabaseArguments,
}

impl Check {
    pub(crate) fn run(self) -> Result<()> {
        self.database.with_session(Options::new().create(false).background_jobs(false), |session| {
            let report = check::verify(session.scope().engine())?;
            let mut lines: Vec<String> = report.findings.iter().map(ToString::to_string).collect();
            let read = format!("{} keys", report.keys);
            lines.extend(report.is_sound().then(|| format!("ok: no fault in {read}")));
            let mut output = Output::new(Format::Table);
            lines.into_iter().try_for_each(|line| output.scalar(&line.into()))?;
            output.finish()?;
            ensure!(
                report.is_sound(),
                "{} {} in {read}; restore a backup, or run trefoil salvage{}",
                report.faults,
                if report.faults == 1 { "fault" } else { "faults" },
                if session.scope().engine().is_shared() {
                    " on a backup of it in a file"
                } else {
                    ""
                }
            );
            Ok(())
        })
    }
}
