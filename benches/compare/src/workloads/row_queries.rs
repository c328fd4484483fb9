//! Everyday queries on the orders as rows.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::clients::cql::Client;
use crate::contest::{Arena, Contender, QUERIES};
use crate::orders::Order;

const MOST_RANGE_DELETES: i64 = 10_000;
const BUILD_SECONDS: usize = 1800;

fn row_beside_deletes(client: &mut Client) -> Result<()> {
    let (rows, _) =
        client.select("SELECT b FROM bench.pruned WHERE k = 1 AND a = -1 AND b = 0", &[])?;
    ensure!(rows == 1, "it found {rows} rows");
    Ok(())
}

/// The condition that a fifth of the orders meet comes first.
fn by_two_indexes(client: &mut Client) -> Result<()> {
    const SELECT: &str =
        "SELECT id FROM bench.orders WHERE status = ? AND email = ? ALLOW FILTERING";
    let order = Order::new(7);
    let (rows, cells) =
        client.select(SELECT, &[order.status.as_bytes(), order.email.as_bytes()])?;
    ensure!(rows == 1 && cells.ends_with(&order.id), "it did not find the one order");
    Ok(())
}

fn prepare(client: &mut Client, deletes: i64) -> Result<()> {
    client.query("CREATE TABLE bench.pruned (k int, a bigint, b int, PRIMARY KEY (k, a, b))")?;
    client.query("INSERT INTO bench.pruned (k, a, b) VALUES (1, -1, 0)")?;
    for number in 0..deletes {
        client
            .execute("DELETE FROM bench.pruned WHERE k = 1 AND a = ?", &[&number.to_be_bytes()])?;
    }
    client.query("CREATE INDEX by_status ON bench.orders (status) USING 'sai'")?;
    // Cassandra builds it in the background, and refuses queries meanwhile.
    for _ in 0..BUILD_SECONDS {
        if by_two_indexes(client).is_ok() {
            break;
        }
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

pub(super) fn run(arena: &mut Arena) -> Result<()> {
    let connect = |it: &Contender| Client::connect(it.instance.cql_port.context("it has no rows")?);
    let deletes = arena.settings.orders.min(MOST_RANGE_DELETES);
    arena.each(QUERIES, |_, it| {
        prepare(&mut connect(it)?, deletes).and(it.settle()).map(|()| Vec::new())
    })?;
    arena.query("a row beside range deletes", |it| connect(it).map(Some), row_beside_deletes)?;
    arena.query("two indexed conditions", |it| connect(it).map(Some), by_two_indexes)?;
    arena.each(QUERIES, |_, it| {
        connect(it)?.query("DROP INDEX bench.by_status").map(|()| Vec::new())
    })
}
