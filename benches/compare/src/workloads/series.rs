//! Ingest and window aggregates, in the manner of TSBS.

use anyhow::{Result, ensure};

use crate::clients::http::Client;
use crate::contest::{Arena, Contender, costs};
use crate::load::{Pace, drive};
use crate::readings::{Digest, Generator, Shape};

const BATCH_LINES: usize = 5000;
const WRITERS: usize = 2;

pub(super) fn run(arena: &mut Arena, shape: Shape) -> Result<()> {
    let mut generator = Generator::new(shape);
    let connect = |contender: &Contender, count| -> Result<Vec<Client>> {
        (0..count).map(|_| (contender.instance.points)()).collect()
    };
    arena.each("ingest", |_, contender| connect(contender, 1)?[0].create().map(|()| Vec::new()))?;

    let lines = arena.settings.size as usize * 10;
    for round in 0..=arena.settings.rounds {
        // Made beforehand, so that the clients do nothing but send.
        let sizes = (0..lines).step_by(BATCH_LINES).map(|done| BATCH_LINES.min(lines - done));
        let batches: Vec<_> = sizes.map(|size| generator.lines(size)).collect();
        arena.each("ingest", |_, contender| {
            let before = contender.usage()?;
            let timing = drive(
                &mut connect(contender, WRITERS)?,
                Pace::Count(batches.len()),
                0,
                |client, _, batch| client.write(&batches[batch]),
            )?;
            // The rate ends with the last answer, but the CPU includes the work left over.
            contender.settle()?;
            let figures = costs(contender, before, lines as f64, timing.elapsed)?;
            Ok(if round == 0 { Vec::new() } else { figures })
        })?;
    }

    arena.measure_peak_memory("memory")?;
    // This leaves the data of each in its final form, on which they are all queried.
    arena.measure_size(generator.values_written() as f64)?;

    let (hours, means, peaks) =
        (generator.hours_written(), generator.hourly_means(), generator.peaks_of_one_host());
    let all_hosts = |client: &Client| check(client.hourly_means(shape, hours)?, means);
    let one_host = |client: &Client| check(client.peaks_of_one_host(shape)?, peaks);
    type Query<'a> = &'a (dyn Fn(&Client) -> Result<()> + Sync);
    for (workload, query) in [("all-hosts", &all_hosts as Query), ("one-host", &one_host)] {
        arena.rounds(
            workload,
            |_, contender| connect(contender, 1),
            |clients, pace, seed| drive(clients, pace, seed, |client, _, _| query(client)),
        )?;
    }
    if arena.wants_restart() {
        // A kill is a fair test only with writes to recover.
        let last = generator.lines(lines.min(4 * BATCH_LINES));
        arena.each("restart", |_, it| connect(it, 1)?[0].write(&last).map(|()| Vec::new()))?;
    }
    let peaks = generator.peaks_of_one_host();
    arena.measure_restart(|it| check(connect(it, 1)?[0].peaks_of_one_host(shape)?, peaks))?;
    if arena.wants_restart() {
        // The timed query reads only the first hour, which the last writes may lie beyond.
        let (hours, means) = (generator.hours_written(), generator.hourly_means());
        arena.each("restart", |_, it| {
            check(connect(it, 1)?[0].hourly_means(shape, hours)?, means).map(|()| Vec::new())
        })?;
    }
    Ok(())
}

pub(super) fn check(found: Digest, expected: Digest) -> Result<()> {
    ensure!(expected.matches(found), "the answer comes to {found:?}, not {expected:?}");
    Ok(())
}
