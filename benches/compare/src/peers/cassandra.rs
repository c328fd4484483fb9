//! One Cassandra node with a 2 GB heap: `commitlog_sync: batch` when synced, and `periodic` when relaxed.
//! It has the collector settings of its `jvm17-server.options`, and the storage of its `cassandra_latest.yaml`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{BOTH, Instance, Peer, Setup, connector};
use crate::clients::cql::Client;
use crate::process::{Server, free_port};
use crate::settings::{Contest, Durability};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cassandra/peer/start.sh");
const REMEDY: &str = "install JDK 17 and Maven, which fetches Cassandra";

const JVM_FLAGS: &str = "-XX:+UseG1GC -XX:+ParallelRefProcEnabled -XX:MaxTenuringThreshold=2 \
    -XX:G1HeapRegionSize=16m -XX:+UnlockExperimentalVMOptions -XX:G1NewSizePercent=50 \
    -XX:MaxGCPauseMillis=300 -XX:InitiatingHeapOccupancyPercent=70";
/// Linux does not count a mapped commit log as written, so this one uses direct I/O.
/// A request that waits must count as slow, and not end the run.
const STORAGE: &str = "\
read_request_timeout: 60s
range_request_timeout: 60s
write_request_timeout: 60s
request_timeout: 60s
native_transport_timeout: 60s
commitlog_disk_access_mode: direct
memtable: {configurations: {default: {class_name: TrieMemtable}}}
memtable_allocation_type: offheap_objects
storage_compatibility_mode: NONE
sstable: {selected_format: bti}";

pub(super) const PEER: Peer = Peer {
    name: "cassandra",
    contests: &[Contest::Rows, Contest::OrderRows],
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
    let (port, jmx_port) = (free_port()?, free_port()?);
    let flags = format!("{JVM_FLAGS} -Dcassandra.jmx.local.port={jmx_port}");
    let mut command = Command::new(SCRIPT);
    command.arg(folder).arg(port.to_string()).env("JVM_FLAGS", flags).env("MORE_YAML", STORAGE);
    command
        .env("COMMITLOG_SYNC", if durability == Durability::Synced { "batch" } else { "periodic" });
    let connect = move || Client::connect(port);
    let servers = vec![Server::start(&mut command, folder, connect)?];
    let folder = folder.to_owned();
    Ok(Instance {
        servers,
        rows: connector(connect),
        cql_port: Some(port),
        flush: Box::new(move || flush(&folder, jmx_port)),
        starts_cold: true,
        ..Instance::default()
    })
}

/// `nodetool flush`, which writes the memtables out.
fn flush(folder: &Path, jmx_port: u16) -> Result<()> {
    let mut command = Command::new("java");
    command.current_dir(folder).arg(format!("-Duser.home={}", folder.display()));
    for package in ["sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc", "java.io"] {
        command.arg(format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
    }
    command.args(["-cp", "lib/*", "org.apache.cassandra.tools.NodeTool", "-h", "127.0.0.1"]);
    let output = command.args(["-p", &jmx_port.to_string(), "flush", "bench"]).output()?;
    ensure!(output.status.success(), "nodetool: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
