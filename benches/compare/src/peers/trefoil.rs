//! `trefoil serve`, from the same build as this program, with its default memory budget.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{BOTH, DATA, Instance, Peer, Setup, TREFOIL, connector};
use crate::clients::http::{self, Dialect};
use crate::clients::{cql, mongo};
use crate::process::{Server, free_port};
use crate::settings::Contest::{
    Across, CpuSeries, Documents, Fleet, Iot, OrderRows, Orders, Python, Rows, SensorSeries,
};
use crate::settings::{Durability, name};

/// Bulk points are folded a second after they are written, and no call hastens that.
const UNTIL_FOLDING: Duration = Duration::from_secs(1);
/// The last round of folding may wait ten seconds, and after ten quiet ones it flushes what only its logs hold.
const UNTIL_IDLE: Duration = Duration::from_secs(22);

pub(super) const PEER: Peer = Peer {
    name: TREFOIL,
    contests: &[Documents, Rows, CpuSeries, SensorSeries, Orders, OrderRows, Fleet, Iot, Across],
    durabilities: BOTH,
    programs: &[],
    logs: &[],
    start: |setup| serve_with_memory(setup, None),
};

/// An earlier build, to see what a change has cost.
pub(super) const EARLIER: Peer = Peer {
    name: "trefoil-earlier",
    contests: &[Documents, Rows, CpuSeries, SensorSeries, Fleet],
    programs: &[(
        "trefoil-earlier",
        "put an earlier build of `trefoil` on the PATH under that name",
    )],
    start: |setup| serve_with("trefoil-earlier".into(), setup.folder.join(DATA), setup, None),
    ..PEER
};

/// There is nothing to start: the Python process opens the database itself.
pub(super) const IN_PYTHON: Peer =
    Peer { contests: &[Python], start: |_| Ok(Instance::default()), ..PEER };

pub(crate) fn serve_with_memory(setup: &Setup, megabytes: Option<u32>) -> Result<Instance> {
    serve(setup.folder.join(DATA), setup, megabytes)
}

pub(crate) fn served_at(url: &str, folder: &Path) -> Result<Instance> {
    serve(url.into(), &Setup { folder, durability: Durability::Synced }, None)
}

fn serve(path: PathBuf, setup: &Setup, megabytes: Option<u32>) -> Result<Instance> {
    serve_with(std::env::current_exe()?.with_file_name("trefoil"), path, setup, megabytes)
}

fn serve_with(
    program: PathBuf,
    path: PathBuf,
    &Setup { folder, durability }: &Setup,
    megabytes: Option<u32>,
) -> Result<Instance> {
    let (mongo, influx, cql) = (free_port()?, free_port()?, free_port()?);
    let mut command = Command::new(&program);
    command.arg("serve").arg(&path).args(["--durability", &name(&durability)]);
    command.args([
        format!("--mongo-port={mongo}"),
        format!("--influx-port={influx}"),
        format!("--cql-port={cql}"),
    ]);
    command.args(megabytes.map(|budget| format!("--memory={budget}")));
    command.env_remove("TREFOIL_USER").env_remove("TREFOIL_TOKEN");
    Ok(Instance {
        // The last port to open.
        servers: vec![Server::start(&mut command, folder, || cql::Client::connect(cql))?],
        documents: connector(move || mongo::Client::connect(mongo, durability)),
        mongo_port: Some(mongo),
        cql_port: Some(cql),
        rows: connector(move || cql::Client::connect(cql)),
        points: Box::new(move || http::Client::connect(influx, Dialect::InfluxQl)),
        flush: Box::new(|| {
            thread::sleep(UNTIL_FOLDING);
            Ok(())
        }),
        buffers_for: UNTIL_IDLE,
        compact: Some(Box::new(move || {
            let output = Command::new(&program).arg("compact").arg(&path).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        })),
        ..Instance::default()
    })
}
