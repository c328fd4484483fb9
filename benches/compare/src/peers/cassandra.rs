//! One Cassandra node with a 2 GB heap: `commitlog_sync: batch` when synced, and `periodic` when relaxed.
//! It has the collector settings of its `jvm17-server.options`, and the storage of its `cassandra_latest.yaml`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{BOTH, Instance, Peer, Setup, connector};
use crate::clients::cql::Client;
use crate::process::{Server, free_port};
use crate::settings::{Contest, Durability};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cassandra/peer/start.sh");
const REMEDY: &str = "install JDK 17 and Maven, which fetches Cassandra";

const JVM_FLAGS: &str = "-XX:+UseG1GC -XX:+ParallelRefProcEnabled -XX:MaxTenuringThreshold=2 \
    -XX:G1HeapRegionSize=16m -XX:+UnlockExperimentalVMOptions -XX:G1NewSizePercent=50 \
    -XX:MaxGCPauseMillis=300 -XX:InitiatingHeapOccupancyPercent=70";
const STORAGE: &str = "\
memtable: {configurations: {default: {class_name: TrieMemtable}}}
memtable_allocation_type: offheap_objects
storage_compatibility_mode: NONE
sstable: {selected_format: bti}";

pub(super) const PEER: Peer = Peer {
    name: "cassandra",
    contests: &[Contest::Rows],
    durabilities: BOTH,
    programs: &[("java", REMEDY), ("mvn", REMEDY)],
    logs: &["commitlog", "saved_caches"],
    start,
};

fn start(&Setup { folder, durability }: &Setup) -> Result<Instance> {
    // Its libraries are fetched once, by a start that is not measured, and kept beside this program.
    let libraries = std::env::current_exe()?.with_file_name("cassandra");
    if !libraries.join("lib").exists() {
        fs::create_dir_all(&libraries)?;
        run(&libraries, durability)?;
    }
    if !folder.join("lib").exists() {
        symlink(libraries.join("lib"), folder.join("lib"))?;
    }
    run(folder, durability)
}

fn run(folder: &Path, durability: Durability) -> Result<Instance> {
    let port = free_port()?;
    let mut command = Command::new(SCRIPT);
    command.arg(folder).arg(port.to_string()).env("JVM_FLAGS", JVM_FLAGS).env("MORE_YAML", STORAGE);
    command
        .env("COMMITLOG_SYNC", if durability == Durability::Synced { "batch" } else { "periodic" });
    let connect = move || Client::connect(port);
    let servers = vec![Server::start(&mut command, folder, connect)?];
    Ok(Instance { servers, rows: connector(connect), starts_cold: true, ..Instance::default() })
}
