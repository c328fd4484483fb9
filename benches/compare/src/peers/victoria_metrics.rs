//! Single-node VictoriaMetrics. It has no log and answers from memory, so it runs only relaxed.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::{Call, DATA, Instance, Peer, Setup};
use crate::clients::http::{Client, Dialect};
use crate::process::{Server, free_port};
use crate::settings::{Contest, Durability};

pub(super) const PEER: Peer = Peer {
    name: "victoria-metrics",
    contests: &[Contest::CpuSeries, Contest::SensorSeries, Contest::Fleet],
    durabilities: &[Durability::Relaxed],
    programs: &[("victoria-metrics", "install a current release, or build one from its Go module")],
    logs: &["cache"],
    start,
};

fn start(&Setup { folder, .. }: &Setup) -> Result<Instance> {
    let port = free_port()?;
    let mut command = Command::new("victoria-metrics");
    command.arg("-storageDataPath").arg(folder.join(DATA));
    command.args([&format!("-httpListenAddr=127.0.0.1:{port}"), "-retentionPeriod=100y"]);
    // A query of a million devices must not be refused.
    command.args(["-search.maxUniqueTimeseries=100000000", "-search.maxQueryDuration=10m"]);
    let connect = move || Client::connect(port, Dialect::MetricsQl);
    let call = |path: &'static str| -> Call<()> {
        Box::new(move || connect()?.post(path, &[], "").map(drop))
    };
    let servers = vec![Server::start(&mut command, folder, connect)?];
    Ok(Instance {
        servers,
        points: Box::new(connect),
        flush: call("/internal/force_flush"),
        // Every five seconds, it writes out the parts that are five seconds old.
        buffers_for: Duration::from_secs(11),
        merge: Some(call("/internal/force_merge")),
        ..Instance::default()
    })
}
