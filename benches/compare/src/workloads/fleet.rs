//! A fleet of devices that each send three readings a minute, so that every batch touches many series.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use fastrand::Rng;

use super::fleet_queries;
use super::series::check;
use crate::clients::http::Client;
use crate::contest::{Arena, QUERIES};
use crate::load::{Pace, drive};
use crate::readings::{Digest, START};

const BATCH_LINES: usize = 5000;
const FIELDS: usize = 3;
const SITES: usize = 100;
/// Keeps points off the edges of windows, which InfluxDB and VictoriaMetrics put on opposite sides.
const OFFSET: i64 = 5;
/// The largest step of a random walk, in hundredths.
const LARGEST_STEP: i32 = 10;

/// The line protocol, made beforehand so that the client does nothing but send, and the answers.
struct Fleet {
    batches: Vec<String>,
    answers: Answers,
}

/// They are all of the temperature.
pub(super) struct Answers {
    means_by_site: Digest,
    pub(super) means_by_device: Digest,
    pub(super) last_values: Digest,
    pub(super) highest: f64,
}

impl Fleet {
    fn new(devices: usize, minutes: usize) -> Result<Self> {
        let mut random = Rng::with_seed(1);
        let mut levels: Vec<[i32; FIELDS]> =
            (0..devices).map(|_| std::array::from_fn(|_| random.i32(1000..9000))).collect();
        let decimal = |hundredths: i32| f64::from(hundredths) / 100.0;
        // For each site or device, and hour, the number of temperatures and their sum.
        let [mut by_site, mut by_device] =
            [(); 2].map(|()| BTreeMap::<(usize, i64), (f64, f64)>::new());
        let mut highest = f64::MIN;
        let mut batches = Vec::new();
        let lines = devices * minutes;
        for first in (0..lines).step_by(BATCH_LINES) {
            let mut batch = String::new();
            for line in (first..lines).take(BATCH_LINES) {
                let (device, elapsed) = (line % devices, (line / devices) as i64 * 60 + OFFSET);
                for level in &mut levels[device] {
                    *level += random.i32(-LARGEST_STEP..=LARGEST_STEP);
                }
                let [temp, humidity, voltage] = levels[device].map(decimal);
                let (site, time) = (device % SITES, START + elapsed);
                writeln!(
                    batch,
                    "fleet,device=device_{device},site=site_{site} temp={temp},humidity={humidity},voltage={voltage} {time}"
                )?;
                for (totals, group) in [(&mut by_site, site), (&mut by_device, device)] {
                    let (count, sum) = totals.entry((group, elapsed / 3600)).or_default();
                    *count += 1.0;
                    *sum += temp;
                }
                highest = highest.max(temp);
            }
            batches.push(batch);
        }
        let [means_by_site, means_by_device] = [by_site, by_device].map(|totals| {
            totals
                .into_iter()
                .map(|((group, hour), (count, sum))| (group, hour, sum / count))
                .collect()
        });
        let last =
            levels.iter().enumerate().map(|(device, [temp, ..])| (device, 0, decimal(*temp)));
        let answers =
            Answers { means_by_site, means_by_device, last_values: last.collect(), highest };
        Ok(Self { batches, answers })
    }
}

pub(super) fn run(arena: &mut Arena) -> Result<()> {
    let devices = arena.settings.devices;
    let minutes = (arena.settings.values / FIELDS / devices).max(1);
    let hours = minutes.div_ceil(60) as i64;
    let Fleet { batches, answers } = Fleet::new(devices, minutes)?;

    // One writer, so that each device's readings arrive in order.
    arena.load((devices * minutes * FIELDS) as f64, |contender| {
        let client = (contender.instance.points)()?;
        client.create()?;
        let count = Pace::Count(batches.len());
        drive(&mut [client], count, 0, |client, _, batch| client.write(&batches[batch]))
    })?;

    let by_site = |client: &Client| check(client.means_by_site(hours)?, answers.means_by_site);
    let last = |client: &Client| check(client.last_values(hours)?, answers.last_values);
    arena.each("load", |_, it| by_site(&(it.instance.points)()?).map(|()| Vec::new()))?;
    type Query<'a> = &'a (dyn Fn(&Client) -> Result<()> + Sync);
    for (workload, query) in [("by-site", &by_site as Query), ("last-values", &last)] {
        arena.rounds(
            workload,
            |_, contender| Ok([(contender.instance.points)()?]),
            |clients, pace, seed| drive(clients, pace, seed, |client, _, _| query(client)),
        )?;
    }
    if arena.settings.wants_workload(QUERIES) {
        fleet_queries::run(arena, &answers, hours)?;
    }
    Ok(())
}
