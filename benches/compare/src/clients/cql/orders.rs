//! Orders as rows. CQL has no unique or compound index, so the e-mail and the customer get plain ones.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Buf;

use super::{Client, EXECUTE, KEYSPACE, cell, frame, sized};
use crate::clients::Orders;
use crate::orders::{Order, STATUSES};

const COLUMNS: &str = "status, id, email, customer, placed, address, items";
const SCHEMA: [&str; 5] = [
    KEYSPACE,
    "CREATE TABLE bench.orders (id uuid PRIMARY KEY, email text, customer bigint, placed timestamp, \
        status text, address tuple<text, text, int>, items frozen<list<tuple<int, text, int, double>>>)",
    "CREATE INDEX ON bench.orders (email) USING 'sai'",
    "CREATE INDEX ON bench.orders (customer) USING 'sai'",
    "CREATE TABLE bench.queue (shard int, job bigint, task text, PRIMARY KEY (shard, job))",
];

fn fields(values: &[&[u8]]) -> Vec<u8> {
    values.iter().flat_map(|value| sized(value)).collect()
}

/// In the order of [`COLUMNS`].
fn to_cells(order: &Order) -> [Vec<u8>; 7] {
    let mut items = (order.items.len() as u32).to_be_bytes().to_vec();
    for item in &order.items {
        items.extend(sized(&fields(&[
            &item.sku.to_be_bytes(),
            item.name.as_bytes(),
            &item.quantity.to_be_bytes(),
            &item.price.to_be_bytes(),
        ])));
    }
    [
        order.status.into(),
        order.id.into(),
        order.email.as_str().into(),
        order.customer.to_be_bytes().into(),
        order.placed_millis.to_be_bytes().into(),
        fields(&[order.street.as_bytes(), order.city.as_bytes(), &order.zip.to_be_bytes()]),
        items,
    ]
}

impl Orders for Client {
    fn create_orders(&mut self) -> Result<()> {
        SCHEMA.iter().try_for_each(|statement| self.query(statement))?;
        // Cassandra builds even an empty index in the background, and refuses queries meanwhile.
        for _ in 0..100 {
            if self.is_in_indexes(&Order::new(0)).is_ok() {
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn insert_orders(&mut self, orders: &[Order]) -> Result<()> {
        let text = format!("INSERT INTO bench.orders ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)");
        let mut frames = Vec::new();
        for (stream, order) in (0..).zip(orders) {
            let body = self.execution(&text, &to_cells(order).each_ref().map(Vec::as_slice))?;
            frames.extend(frame(stream, EXECUTE, &body));
        }
        self.send(&frames)?;
        orders.iter().try_for_each(|_| self.receive().map(drop))
    }

    fn status(&mut self, order: &Order) -> Result<Option<&'static str>> {
        let text = format!("SELECT {COLUMNS} FROM bench.orders WHERE id = ?");
        let (rows, mut cells) = self.select(&text, &[&order.id])?;
        if rows == 0 {
            return Ok(None);
        }
        let stored = cell(&mut cells)?;
        for expected in &to_cells(order)[1..] {
            ensure!(cell(&mut cells)? == *expected, "an order came back changed");
        }
        let status = STATUSES.into_iter().find(|status| status.as_bytes() == stored);
        status.context("an order came back with a strange status").map(Some)
    }

    fn set_status(&mut self, order: &Order, status: &str) -> Result<()> {
        let update = "UPDATE bench.orders SET status = ? WHERE id = ?";
        self.execute(update, &[status.as_bytes(), &order.id]).map(drop)
    }

    fn is_in_indexes(&mut self, order: &Order) -> Result<bool> {
        let mut is_in_both = true;
        for (column, value) in
            [("email", order.email.as_bytes()), ("customer", &order.customer.to_be_bytes())]
        {
            let text = format!("SELECT id FROM bench.orders WHERE {column} = ?");
            let (rows, mut cells) = self.select(&text, &[value])?;
            let ids = (0..rows).map(|_| cell(&mut cells)).collect::<Result<Vec<_>>>()?;
            is_in_both &= ids.iter().any(|id| id[..] == order.id);
        }
        Ok(is_in_both)
    }

    fn push(&mut self, job: i64) -> Result<()> {
        let insert = "INSERT INTO bench.queue (shard, job, task) VALUES (0, ?, ?)";
        self.execute(insert, &[&job.to_be_bytes(), Order::new(job).email.as_bytes()]).map(drop)
    }

    fn pop(&mut self) -> Result<i64> {
        let (rows, mut cells) =
            self.select("SELECT job, task FROM bench.queue WHERE shard = 0 LIMIT 1", &[])?;
        ensure!(rows == 1, "the queue is empty");
        let mut job = cell(&mut cells)?;
        self.execute("DELETE FROM bench.queue WHERE shard = 0 AND job = ?", &[&job])?;
        Ok(job.try_get_i64()?)
    }
}
