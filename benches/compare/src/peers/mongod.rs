//! A standalone mongod with its defaults. Each write's `j` chooses the durability.

use std::fs;
use std::process::Command;

use anyhow::Result;
use bson::rawdoc;

use super::{BOTH, DATA, Instance, Peer, Setup, connector};
use crate::clients::mongo::Client;
use crate::process::{Server, free_port};
use crate::settings::Contest;

pub(super) const PEER: Peer = Peer {
    name: "mongod",
    contests: &[Contest::Documents, Contest::Orders, Contest::Python],
    durabilities: BOTH,
    programs: &[("mongod", "install MongoDB's own package, or conda-forge's mongodb")],
    logs: &["journal", "diagnostic.data"],
    start,
};

fn start(&Setup { folder, durability }: &Setup) -> Result<Instance> {
    let (port, data) = (free_port()?, folder.join(DATA));
    fs::create_dir_all(&data)?;
    let mut command = Command::new("mongod");
    command.arg("--dbpath").arg(data).args(["--port", &port.to_string()]);
    command.args(["--bind_ip", "127.0.0.1", "--nounixsocket", "--quiet"]);
    // By default it sweeps once a minute, which a short run would never see.
    command.args(["--setParameter", "ttlMonitorSleepSecs=1"]);
    let connect = move || Client::connect(port, durability);
    let servers = vec![Server::start(&mut command, folder, connect)?];
    Ok(Instance {
        servers,
        documents: connector(connect),
        mongo_port: Some(port),
        // A checkpoint. Until the next, up to a minute of writes is only in the journal.
        flush: Box::new(move || connect()?.command_in("admin", rawdoc! { "fsync": 1 }).map(drop)),
        ..Instance::default()
    })
}
