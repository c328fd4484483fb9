//! Orders with random ids and two indexes: a load, queries, reads mixed with updates, a compaction, and a queue.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use fastrand::Rng;

use super::{order_queries, row_queries};
use crate::clients::{Orders, cql, mongo};
use crate::contest::{Arena, Contender, Figures, QUERIES};
use crate::keys::scatter;
use crate::load::{Pace, drive};
use crate::orders::{Order, STATUSES};
use crate::report::Metric;
use crate::settings::Contest;

const BATCH_ORDERS: i64 = 1000;
const LOADING_CLIENTS: usize = 2;
const CHECKED_ORDERS: i64 = 200;
const QUEUE_LENGTH: i64 = 100;

pub(super) fn run(arena: &mut Arena) -> Result<()> {
    let (contest, durability, settings) = (arena.contest, arena.durability, arena.settings);
    let size = settings.orders;
    let connect = |contender: &Contender| -> Result<Box<dyn Orders>> {
        Ok(match (contest, contender.instance.mongo_port, contender.instance.cql_port) {
            (Contest::Orders, Some(port), _) => Box::new(mongo::Client::connect(port, durability)?),
            (Contest::OrderRows, _, Some(port)) => Box::new(cql::Client::connect(port)?),
            _ => anyhow::bail!("it does not speak the contest's protocol"),
        })
    };
    let connect_many = |contender: &Contender, count: usize| -> Result<Vec<_>> {
        (0..count).map(|_| connect(contender)).collect()
    };
    let sample = || (0..CHECKED_ORDERS).map(|number| Order::new(scatter(number, size)));

    arena.each("load", |_, contender| {
        let mut client = connect(contender)?;
        client.create_orders()?;
        contender.learn_how_it_replies(|| client.status(&Order::new(0)).map(drop))?;
        Ok(Vec::new())
    })?;

    if ["load", QUERIES, "mixed", "compact"]
        .iter()
        .any(|workload| settings.wants_workload(workload))
    {
        let batches = Pace::Count((size as usize).div_ceil(BATCH_ORDERS as usize));
        arena.load(size as f64, |contender| {
            drive(&mut connect_many(contender, LOADING_CLIENTS)?, batches, 0, |client, _, batch| {
                let numbers = (batch as i64 * BATCH_ORDERS..size).take(BATCH_ORDERS as usize);
                client.insert_orders(&Vec::from_iter(numbers.map(Order::new)))
            })
        })?;
        arena.each("load", |_, contender| {
            let mut client = connect(contender)?;
            for order in sample() {
                ensure!(client.status(&order)? == Some(order.status), "an order was lost");
                ensure!(client.is_in_indexes(&order)?, "an index lacks {}", order.email);
            }
            Ok(Vec::new())
        })?;
    }

    if settings.wants_workload(QUERIES) {
        match contest {
            Contest::Orders => order_queries::run(arena)?,
            _ => row_queries::run(arena)?,
        }
    }

    arena.rounds(
        "mixed",
        |_, contender| connect_many(contender, settings.clients),
        |clients, pace, seed| {
            drive(clients, pace, seed, |client, random, _| {
                read_or_update(&mut **client, size, random)
            })
        },
    )?;
    if settings.wants_workload("mixed") {
        // Updates by many clients cannot be told apart afterwards, so these are made and read back alone.
        arena.each("mixed", |_, contender| {
            let mut client = connect(contender)?;
            for (order, status) in sample().zip(STATUSES.repeat(4)) {
                client.set_status(&order, status)?;
                ensure!(client.status(&order)? == Some(status), "an update was lost");
            }
            contender.footprint(size as f64)
        })?;
    }

    if settings.wants_workload("compact") {
        arena.each("compact", |_, contender| {
            // The peers' ways to compact do other work, or need them stopped.
            match contender.instance.compact.as_ref().filter(|_| contender.is_trefoil()) {
                Some(compact) => compact_beside(compact, &mut *connect(contender)?, size),
                None => Ok(Vec::new()),
            }
        })?;
    }

    // One client, so that it knows which job must come next. An operation is a push and a pop.
    arena.rounds(
        "queue",
        |_, contender| {
            let mut client = connect(contender)?;
            (0..QUEUE_LENGTH).try_for_each(|job| client.push(job))?;
            Ok([(client, 0)])
        },
        |client, pace, seed| {
            drive(client, pace, seed, |(client, head), _, _| {
                client.push(*head + QUEUE_LENGTH)?;
                let job = client.pop()?;
                ensure!(job == *head, "the queue gave job {job}, not {head}");
                *head += 1;
                Ok(())
            })
        },
    )
}

/// Keys are uniform whatever the settings say, so that no cache holds a hot part of the data.
fn read_or_update(client: &mut dyn Orders, size: i64, random: &mut Rng) -> Result<()> {
    let order = Order::new(random.i64(0..size));
    if random.bool() {
        return client.set_status(&order, STATUSES[random.usize(..STATUSES.len())]);
    }
    ensure!(client.status(&order)?.is_some(), "an order was lost");
    Ok(())
}

/// How long `compact` takes, and the longest that a client waits meanwhile.
fn compact_beside(
    compact: impl Fn() -> Result<()> + Send,
    client: &mut dyn Orders,
    size: i64,
) -> Result<Figures> {
    let (start, mut longest, mut random) = (Instant::now(), Duration::ZERO, Rng::with_seed(0));
    thread::scope(|scope| {
        let compaction = scope.spawn(compact);
        while !compaction.is_finished() {
            let asked = Instant::now();
            read_or_update(client, size, &mut random)?;
            longest = longest.max(asked.elapsed());
        }
        compaction.join().map_err(|_| anyhow!("the compaction panicked"))?
    })?;
    let time = (Metric::Time, start.elapsed().as_secs_f64() * 1e3);
    Ok(vec![time, (Metric::Longest, longest.as_secs_f64() * 1e6)])
}
