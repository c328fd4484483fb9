//! The three servers that Trefoil replaces, side by side and counted as one.

use std::fs;

use anyhow::Result;

use super::{Instance, Peer, Setup, cassandra, influxdb, mongod};
use crate::settings::Contest;

pub(super) const PEER: Peer = Peer {
    name: "three-specialists",
    contests: &[Contest::Iot],
    durabilities: influxdb::PEER.durabilities,
    programs: &[
        mongod::PEER.programs[0],
        influxdb::PEER.programs[0],
        cassandra::PEER.programs[0],
        cassandra::PEER.programs[1],
    ],
    logs: &[],
    start,
};

fn start(setup: &Setup) -> Result<Instance> {
    let [mongo, influx, cassandra] = [mongod::PEER, influxdb::PEER, cassandra::PEER].map(|peer| {
        let folder = setup.folder.join(peer.name);
        fs::create_dir_all(&folder)?;
        (peer.start)(&Setup { folder: &folder, ..*setup })
    });
    let (mongo, influx, cassandra) = (mongo?, influx?, cassandra?);
    Ok(Instance {
        servers: [mongo.servers, influx.servers, cassandra.servers].into_iter().flatten().collect(),
        documents: mongo.documents,
        rows: cassandra.rows,
        points: influx.points,
        starts_cold: cassandra.starts_cold,
        ..Instance::default()
    })
}
