//! Has the contenders take turns, and records what each turn cost.
//!
//! Servers are paused between their turns. So one's compaction takes no CPU from another, and is
//! charged to its own next turn.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::clients::reply_bytes;
use crate::load::{Pace, Timing, drive};
use crate::peers::{self, Instance, Peer, Setup};
use crate::process::{self, Usage};
use crate::report::{Metric, Run};
use crate::settings::{Contest, Durability, Settings, name};

/// One workload, in which each query has its own figures.
pub(crate) const QUERIES: &str = "queries";
const MEGABYTE: f64 = 1e6;
const PROBING_READS: usize = 1000;
const FEWEST_FOR_PERCENTILES: u64 = 100;

/// A started peer.
pub(crate) struct Contender {
    pub(crate) instance: Instance,
    peer: &'static Peer,
    folder: TempDir,
    /// Whether it has had the long warm-up of a peer that starts cold.
    is_warm: bool,
    /// Whether Linux counts its replies as written: it does for `write`, but not for `send`.
    writes_replies: bool,
}

impl Contender {
    /// In process, the clients' work is counted too.
    fn processes(&self) -> Vec<u32> {
        match &self.instance.servers[..] {
            [] => vec![std::process::id()],
            servers => servers.iter().map(process::Server::id).collect(),
        }
    }

    pub(crate) fn is_trefoil(&self) -> bool {
        self.peer.name == peers::TREFOIL
    }

    pub(crate) fn usage(&self) -> Result<Usage> {
        Usage::of(&self.processes())
    }

    /// Finds out whether replies must be taken from its bytes written. `read` must change nothing.
    pub(crate) fn learn_how_it_replies(
        &mut self,
        mut read: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        process::wait_until_quiet(&self.processes())?;
        let (written, replies) = (self.usage()?.written_bytes, reply_bytes());
        (0..PROBING_READS).try_for_each(|_| read())?;
        // The last reply may not be counted yet.
        self.writes_replies =
            self.usage()?.written_bytes - written >= (reply_bytes() - replies) * 9 / 10;
        Ok(())
    }

    /// Runs `work` and waits for the merging that it causes. `items` says how much was done.
    /// The rate ends with the last answer, but the CPU and the bytes written include the work left over.
    fn with_merging(
        &self,
        quiet: Duration,
        work: impl FnOnce() -> Result<Timing>,
        items: impl Fn(&Timing) -> f64,
    ) -> Result<(Timing, Figures)> {
        let (before, replies_before) = (self.usage()?, reply_bytes());
        let timing = work()?;
        process::wait_until_merged(&self.processes(), quiet)?;
        let replies = if self.writes_replies { reply_bytes() - replies_before } else { 0 };
        let written = (self.usage()?.written_bytes - before.written_bytes).saturating_sub(replies);
        let mut figures = costs(self, before, items(&timing), timing.elapsed)?;
        figures.push((Metric::WrittenBytes, written as f64 / items(&timing)));
        Ok((timing, figures))
    }

    /// The space that each of `items` takes while it is served, and the peak of memory so far.
    pub(crate) fn footprint(&self, items: f64) -> Result<Figures> {
        let folder = self.folder.path();
        let data = process::allocated_bytes(&folder.join(peers::DATA), self.peer.logs)?;
        // Trefoil's logs and its reserve lie beside its file.
        let mut logs = 0;
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(&format!("{}-", peers::DATA)) {
                logs += process::allocated_bytes(&entry.path(), &[])?;
            }
        }
        Ok(vec![
            (Metric::StoredBytes, (data + logs) as f64 / items),
            (Metric::DataBytes, data as f64 / items),
            (Metric::PeakMemory, self.usage()?.peak_bytes as f64 / MEGABYTE),
        ])
    }

    fn warm_up(&mut self, turn: Duration, cold_start: Duration) -> Pace {
        Pace::FlatOut(match self.instance.starts_cold {
            true if !std::mem::replace(&mut self.is_warm, true) => cold_start,
            true => turn * 2,
            false => turn / 2,
        })
    }

    pub(crate) fn settle(&self) -> Result<()> {
        (self.instance.flush)()?;
        process::wait_until_quiet(&self.processes())
    }

    /// A peer in this process cannot be paused, so its background work must end in its own turn.
    fn finish_turn(&self) -> Result<()> {
        if self.instance.servers.is_empty() {
            process::wait_until_idle(&self.processes())
        } else {
            Ok(())
        }
    }

    fn signal(&self, name: &str) -> Result<()> {
        self.instance.servers.iter().try_for_each(|server| server.signal(name))
    }
}

/// One contender's figures from one turn.
pub(crate) type Figures = Vec<(Metric, f64)>;

pub(crate) struct Arena<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) contest: Contest,
    pub(crate) durability: Durability,
    contenders: Vec<Contender>,
    run: &'a mut Run,
}

impl<'a> Arena<'a> {
    /// Starts each peer that takes part, measuring how it starts and idles.
    pub(crate) fn open(
        settings: &'a Settings,
        contest: Contest,
        durability: Durability,
        run: &'a mut Run,
    ) -> Result<Self> {
        let mut arena = Self { settings, contest, durability, contenders: Vec::new(), run };
        let takes_part = |peer: &&Peer| {
            peer.contests.contains(&contest)
                && peer.durabilities.contains(&durability)
                && settings.wants_peer(peer.name)
        };
        for peer in peers::ALL.iter().filter(takes_part) {
            if let Some(remedy) = peer.missing() {
                arena.run.skip(peer.name, remedy);
                continue;
            }
            let (folder, start) = (tempfile::tempdir_in(&settings.output)?, Instant::now());
            let instance = (peer.start)(&Setup { folder: folder.path(), durability })?;
            let started = (Metric::StartTime, start.elapsed().as_secs_f64() * 1e3);
            let contender =
                Contender { instance, peer, folder, is_warm: false, writes_replies: false };
            if arena.wants_once("idle")
                && !contest.only_reads()
                && !contender.instance.servers.is_empty()
            {
                let figures = [vec![started], idle(&contender, settings.turn * 3)?].concat();
                arena.record("idle", peer, figures);
            }
            contender.signal("STOP")?;
            arena.contenders.push(contender);
        }
        Ok(arena)
    }

    /// For workloads that durability does not bear on: true when relaxed, or where there is no choice.
    pub(crate) fn wants_once(&self, workload: &str) -> bool {
        let differs_in_peers =
            matches!(self.contest, Contest::CpuSeries | Contest::SensorSeries | Contest::Iot);
        self.settings.wants_workload(workload)
            && (self.durability == Durability::Relaxed
                || self.settings.durabilities.len() == 1
                || differs_in_peers)
    }

    /// Gives each contender one turn at `work`, with its position among them.
    pub(crate) fn each(
        &mut self,
        workload: &str,
        mut work: impl FnMut(usize, &mut Contender) -> Result<Figures>,
    ) -> Result<()> {
        for position in 0..self.contenders.len() {
            let contender = &mut self.contenders[position];
            let peer = contender.peer;
            contender.signal("CONT")?;
            let figures =
                work(position, contender).with_context(|| format!("{}, {workload}", peer.name))?;
            contender.signal("STOP")?;
            self.record(workload, peer, figures);
        }
        Ok(())
    }

    /// One turn in which each contender stores `items`, and all that it has buffered. Latencies are of batches.
    pub(crate) fn load(
        &mut self,
        items: f64,
        load: impl Fn(&Contender) -> Result<Timing>,
    ) -> Result<()> {
        let quiet = self.settings.quiet;
        self.each("load", |_, contender| {
            let work = || {
                let timing = load(contender)?;
                (contender.instance.flush)()?;
                if !quiet.is_zero() {
                    thread::sleep(contender.instance.buffers_for);
                }
                Ok(timing)
            };
            let (timing, costs) = contender.with_merging(quiet, work, |_| items)?;
            Ok([costs, contender.footprint(items)?, percentiles(&timing)].concat())
        })
    }

    /// A round to warm up, the measured rounds flat out, and then one at half the slowest contender's rate.
    /// `work` gets a seed that is the same for all in a round.
    pub(crate) fn rounds<C>(
        &mut self,
        workload: &str,
        connect: impl Fn(usize, &Contender) -> Result<C>,
        work: impl Fn(&mut C, Pace, u64) -> Result<Timing>,
    ) -> Result<()> {
        if !self.settings.wants_workload(workload) {
            return Ok(());
        }
        eprintln!("{}, {}: {workload}", name(&self.contest), name(&self.durability));
        let (turn, mut slowest, mut clients) =
            (self.settings.turn_of(workload), f64::INFINITY, Vec::new());
        let (cold_start, quiet) = (self.settings.cold_start, self.settings.quiet);
        let pays_for_merging = self.contest.is_orders();
        self.each(workload, |position, contender| {
            let mut connected = connect(position, contender)?;
            work(&mut connected, contender.warm_up(turn, cold_start), 0)?;
            contender.finish_turn()?;
            if pays_for_merging {
                process::wait_until_merged(&contender.processes(), quiet)?;
            }
            clients.push(connected);
            Ok(Vec::new())
        })?;
        for round in 1..=u64::from(self.settings.rounds) {
            self.each(workload, |position, contender| {
                let mut work = || work(&mut clients[position], Pace::FlatOut(turn), round);
                let operations = |timing: &Timing| timing.latencies.len() as f64;
                let (timing, figures) = if pays_for_merging {
                    contender.with_merging(quiet, work, operations)?
                } else {
                    let before = contender.usage()?;
                    let timing = work()?;
                    contender.finish_turn()?;
                    let figures = costs(contender, before, operations(&timing), timing.elapsed)?;
                    (timing, figures)
                };
                slowest = slowest.min(operations(&timing) / timing.elapsed.as_secs_f64());
                Ok(figures)
            })?;
        }
        self.each(workload, |position, contender| {
            if contender.instance.servers.is_empty() {
                return Ok(Vec::new());
            }
            let timing = work(&mut clients[position], Pace::Fixed(turn, slowest / 2.0), u64::MAX)?;
            Ok(percentiles(&timing))
        })
    }

    /// A round to warm up and the measured rounds of one client's query, for the contenders that `connect` gives one.
    pub(crate) fn query<C: Send>(
        &mut self,
        name: &str,
        connect: impl Fn(&Contender) -> Result<Option<C>>,
        ask: impl Fn(&mut C) -> Result<()> + Sync,
    ) -> Result<()> {
        let Settings { turn, cold_start, rounds, .. } = *self.settings;
        for round in 0..=rounds {
            self.each(&format!("{QUERIES}: {name}"), |_, contender| {
                let Some(client) = connect(contender)? else { return Ok(Vec::new()) };
                let pace = if round == 0 {
                    contender.warm_up(turn, cold_start)
                } else {
                    Pace::FlatOut(turn)
                };
                let before = contender.usage()?;
                let timing = drive(&mut [client], pace, 0, |client, _, _| ask(client))?;
                let figures =
                    costs(contender, before, timing.latencies.len() as f64, timing.elapsed)?;
                Ok(if round == 0 { Vec::new() } else { figures })
            })?;
        }
        Ok(())
    }

    /// One turn at a query that writes, and so cannot be repeated. Its CPU includes the merging that it causes.
    pub(crate) fn once(
        &mut self,
        name: &str,
        work: impl Fn(&Contender) -> Result<()>,
    ) -> Result<()> {
        let quiet = self.settings.quiet;
        self.each(&format!("{QUERIES}: {name}"), |_, contender| {
            let (before, start) = (contender.usage()?, Instant::now());
            work(contender)?;
            let elapsed = start.elapsed();
            (contender.instance.flush)()?;
            process::wait_until_merged(&contender.processes(), quiet)?;
            costs(contender, before, 1.0, elapsed)
        })
    }

    /// Stops each contender cleanly, measures its files, compacts them, and starts it again.
    pub(crate) fn measure_size(&mut self, items: f64) -> Result<()> {
        let durability = self.durability;
        self.each("size", |_, contender| {
            let is_merged =
                contender.instance.merge.as_ref().map(|merge| merge()).transpose()?.is_some();
            process::wait_until_quiet(&contender.processes())?;
            let (folder, logs) = (contender.folder.path(), contender.peer.logs);
            let stored = || process::allocated_bytes(&folder.join(peers::DATA), logs);
            // Linux adds all that a child has ever written to its parent's count when the child ends.
            let written = || Usage::of(&[std::process::id()]).map(|usage| usage.written_bytes);
            let (is_served, before) = (!contender.instance.servers.is_empty(), written()?);
            let compact = std::mem::take(&mut contender.instance).stop()?;
            let mut bytes = vec![(Metric::StoredBytes, stored()?)];
            bytes.extend(is_served.then_some((Metric::WrittenBytes, written()? - before)));
            if compact.map(|compact| compact()).transpose()?.is_some() || is_merged {
                bytes.push((Metric::CompactedBytes, stored()?));
            }
            contender.instance = (contender.peer.start)(&Setup { folder, durability })?;
            Ok(bytes.into_iter().map(|(metric, bytes)| (metric, bytes as f64 / items)).collect())
        })
    }

    /// Only synced data is sure to be there after a kill.
    pub(crate) fn wants_restart(&self) -> bool {
        self.durability == Durability::Synced && self.settings.wants_workload("restart")
    }

    /// Kills each server, and times it until `answers` has found its data again.
    pub(crate) fn measure_restart(
        &mut self,
        answers: impl Fn(&Contender) -> Result<()>,
    ) -> Result<()> {
        let durability = self.durability;
        if !self.wants_restart() {
            return Ok(());
        }
        self.each("restart", |_, contender| {
            contender.instance = Instance::default();
            let (folder, start) = (contender.folder.path(), Instant::now());
            contender.instance = (contender.peer.start)(&Setup { folder, durability })?;
            answers(contender)?;
            Ok(vec![(Metric::StartTime, start.elapsed().as_secs_f64() * 1e3)])
        })
    }

    pub(crate) fn measure_peak_memory(&mut self, label: &str) -> Result<()> {
        self.each(label, |_, contender| {
            // Peers in this process share one peak.
            if contender.instance.servers.is_empty() {
                return Ok(Vec::new());
            }
            Ok(vec![(Metric::PeakMemory, contender.usage()?.peak_bytes as f64 / MEGABYTE)])
        })
    }

    pub(crate) fn skip(&mut self, what: &str, remedy: String) {
        self.run.skip(what, remedy);
    }

    fn record(&mut self, workload: &str, peer: &Peer, figures: Figures) {
        self.run.record(self.contest, self.durability, workload, peer.name, figures);
    }
}

/// The rate of `operations` done in `elapsed`, and the CPU that each has taken since `before`.
pub(crate) fn costs(
    contender: &Contender,
    before: Usage,
    operations: f64,
    elapsed: Duration,
) -> Result<Figures> {
    let cpu = contender.usage()?.cpu - before.cpu;
    Ok(vec![
        (Metric::Rate, operations / elapsed.as_secs_f64()),
        (Metric::Cpu, cpu.as_secs_f64() * 1e6 / operations),
    ])
}

fn percentiles(timing: &Timing) -> Figures {
    if timing.latencies.len() < FEWEST_FOR_PERCENTILES {
        return Vec::new();
    }
    let at = |quantile| timing.latencies.value_at_quantile(quantile) as f64;
    vec![(Metric::Median, at(0.5)), (Metric::Tail, at(0.99))]
}

fn idle(contender: &Contender, length: Duration) -> Result<Figures> {
    process::wait_until_quiet(&contender.processes())?;
    let before = contender.usage()?;
    thread::sleep(length);
    let after = contender.usage()?;
    Ok(vec![
        (Metric::IdleMemory, after.resident_bytes as f64 / MEGABYTE),
        (Metric::IdleCpu, (after.cpu - before.cpu).div_duration_f64(length) * 100.0),
    ])
}
