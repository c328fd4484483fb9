//! Orders with random ids and two indexes: a load, reads mixed with updates, and a queue.

use anyhow::{Result, ensure};

use crate::clients::{Orders, cql, mongo};
use crate::contest::{Arena, Contender};
use crate::keys::scatter;
use crate::load::{Pace, drive};
use crate::orders::{Order, STATUSES};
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

    if settings.wants_workload("load") || settings.wants_workload("mixed") {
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

    // Keys are uniform whatever the settings say, so that no cache holds a hot part of the data.
    arena.rounds(
        "mixed",
        |_, contender| connect_many(contender, settings.clients),
        |clients, pace, seed| {
            drive(clients, pace, seed, |client, random, _| {
                let order = Order::new(random.i64(0..size));
                if random.bool() {
                    return client.set_status(&order, STATUSES[random.usize(..STATUSES.len())]);
                }
                ensure!(client.status(&order)?.is_some(), "an order was lost");
                Ok(())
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
