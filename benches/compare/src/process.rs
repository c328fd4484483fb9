//! Starts a server, and reads from Linux what it has used.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

const LONGEST_START: Duration = Duration::from_secs(600);
const LONGEST_MERGE: Duration = Duration::from_secs(1800);

/// Dropping it kills it.
pub(crate) struct Server(Child);

impl Server {
    /// Returns once `answers` succeeds. The server's output goes to a file in `folder`.
    pub(crate) fn start<T>(
        command: &mut Command,
        folder: &Path,
        answers: impl Fn() -> Result<T>,
    ) -> Result<Self> {
        let path = folder.join("output.log");
        let log = File::create(&path)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        let mut server = Self(child.with_context(|| format!("cannot run {command:?}"))?);
        let start = Instant::now();
        while let Err(cause) = answers() {
            if server.0.try_wait()?.is_some() || start.elapsed() > LONGEST_START {
                bail!("{command:?} did not start: {cause:#}\n{}", fs::read_to_string(&path)?);
            }
            thread::sleep(start.elapsed() / 50 + Duration::from_millis(1));
        }
        Ok(server)
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn signal(&self, name: &str) -> Result<()> {
        let status =
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status()?;
        ensure!(status.success(), "cannot signal process {}", self.id());
        Ok(())
    }

    pub(crate) fn stop(mut self) -> Result<()> {
        self.signal("TERM")?;
        self.0.wait().map(drop).map_err(Into::into)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Fails only if it has ended already.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The system may offer a port again before its server has taken it, so none is given out twice.
pub(crate) fn free_port() -> Result<u16> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        if GIVEN.lock().insert(port) {
            return Ok(port);
        }
    }
}

/// What some processes have used, added up.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    pub(crate) resident_bytes: u64,
    pub(crate) peak_bytes: u64,
    /// Passed to `write` and its kin, which for some servers includes their replies. Linux's other count,
    /// `write_bytes`, can be several times what the device sees.
    pub(crate) written_bytes: u64,
}

impl Usage {
    pub(crate) fn of(processes: &[u32]) -> Result<Self> {
        // The unit of /proc's times is fixed, whatever the kernel's own tick.
        const TICK: Duration = Duration::from_millis(10);
        let mut usage = Self::default();
        for id in processes {
            let read = |file: &str| fs::read_to_string(format!("/proc/{id}/{file}"));
            let (stat, status, io) = (read("stat")?, read("status")?, read("io")?);
            let after_name = stat.rsplit(')').next().unwrap_or_default();
            for ticks in after_name.split_whitespace().skip(11).take(2) {
                usage.cpu += TICK * ticks.parse()?;
            }
            usage.resident_bytes += number_after("VmRSS:", &status)? * 1024;
            usage.peak_bytes += number_after("VmHWM:", &status)? * 1024;
            usage.written_bytes += number_after("wchar:", &io)?;
        }
        Ok(usage)
    }
}

fn number_after(label: &str, text: &str) -> Result<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(label));
    Ok(rest
        .and_then(|rest| rest.split_whitespace().next())
        .context("the server has ended")?
        .parse()?)
}

/// Waits, for at most 20 seconds, until the background work of `processes` has died down.
pub(crate) fn wait_until_quiet(processes: &[u32]) -> Result<()> {
    // An idle Cassandra uses over a tenth of a core.
    wait_until_below(processes, Duration::from_millis(40), Duration::from_millis(200))
}

/// Waits until `processes` have done next to nothing for `quiet` on end, so that no merge is left unpaid.
pub(crate) fn wait_until_merged(processes: &[u32], quiet: Duration) -> Result<()> {
    const LOOK: Duration = Duration::from_millis(500);
    const IDLE_BYTES: u64 = 64 << 10;
    let start = Instant::now();
    let (mut last_busy, mut before) = (start, Usage::of(processes)?);
    while last_busy.elapsed() < quiet {
        ensure!(
            start.elapsed() < LONGEST_MERGE,
            "the server is still busy after {LONGEST_MERGE:?}"
        );
        thread::sleep(LOOK);
        let after = Usage::of(processes)?;
        // A merge that waits for the disk takes little CPU, but it writes.
        if after.cpu - before.cpu > LOOK / 5
            || after.written_bytes - before.written_bytes > IDLE_BYTES
        {
            last_busy = Instant::now();
        }
        before = after;
    }
    Ok(())
}

/// A quicker look, for processes that do nothing at all when idle.
pub(crate) fn wait_until_idle(processes: &[u32]) -> Result<()> {
    wait_until_below(processes, Duration::ZERO, Duration::from_millis(40))
}

fn wait_until_below(processes: &[u32], cpu: Duration, look: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let before = Usage::of(processes)?.cpu;
        thread::sleep(look);
        if Usage::of(processes)?.cpu - before <= cpu || start.elapsed() > Duration::from_secs(20) {
            return Ok(());
        }
    }
}

/// The space that the files under `path` take, without those under a name in `left_out`.
pub(crate) fn allocated_bytes(path: &Path, left_out: &[&str]) -> Result<u64> {
    let metadata = fs::metadata(path)?;
    if left_out.iter().any(|name| path.ends_with(name)) {
        Ok(0)
    } else if metadata.is_dir() {
        fs::read_dir(path)?.map(|entry| allocated_bytes(&entry?.path(), left_out)).sum()
    } else {
        Ok(metadata.len().min(metadata.blocks() * 512))
    }
}
