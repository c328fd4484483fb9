//! What a workload asks of a database, and one client for each protocol.
//!
//! The wire clients are as thin as the protocols allow. They share the machine with the server, and a
//! full driver would cost more than many a request does.

pub(crate) mod cql;
pub(crate) mod http;
pub(crate) mod mongo;

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};

use crate::data::Record;
use crate::orders::Order;

static REPLY_BYTES: AtomicU64 = AtomicU64::new(0);

/// All that the MongoDB and CQL clients have received so far.
pub(crate) fn reply_bytes() -> u64 {
    REPLY_BYTES.load(Ordering::Relaxed)
}

fn count_reply(bytes: usize) {
    REPLY_BYTES.fetch_add(bytes as u64, Ordering::Relaxed);
}

/// How long the records of [`Records::insert_expiring`] live.
pub(crate) const LIFETIME_SECONDS: i32 = 1;

/// One connection to a collection or table of [`Order`]s, and to a queue of numbered jobs.
pub(crate) trait Orders: Send {
    fn create_orders(&mut self) -> Result<()>;
    fn insert_orders(&mut self, orders: &[Order]) -> Result<()>;
    /// Reads the whole order by its id, and fails if anything but its status has changed.
    fn status(&mut self, order: &Order) -> Result<Option<&'static str>>;
    fn set_status(&mut self, order: &Order, status: &str) -> Result<()>;
    fn is_in_indexes(&mut self, order: &Order) -> Result<bool>;
    fn push(&mut self, job: i64) -> Result<()>;
    /// Removes the job with the lowest number.
    fn pop(&mut self) -> Result<i64>;
}

/// One connection to a collection or table of [`Record`]s. Only servers need the methods with defaults.
pub(crate) trait Records: Send {
    fn create(&mut self) -> Result<()>;
    fn insert(&mut self, records: &[Record]) -> Result<()>;
    fn read(&mut self, id: i64) -> Result<Option<Record>>;
    fn update(&mut self, id: i64, field: usize, text: &str) -> Result<()>;
    /// Up to `limit` records in the store's own order, beginning with `id`.
    fn scan(&mut self, id: i64, limit: i32) -> Result<Vec<Record>>;

    fn index_owners(&mut self) -> Result<()> {
        bail!("it has no secondary index")
    }

    fn of_owner(&mut self, _owner: i64) -> Result<Vec<Record>> {
        bail!("it has no secondary index")
    }

    fn total_amount(&mut self) -> Result<i64> {
        bail!("it has no aggregation")
    }

    /// Adds to a set inside a record of another collection or table.
    fn add_tag(&mut self, _id: i64, _tag: &str) -> Result<()> {
        bail!("it has no sets")
    }

    fn has_tag(&mut self, _id: i64, _tag: &str) -> Result<bool> {
        bail!("it has no sets")
    }

    /// Inserts into another collection or table, whose records expire.
    fn insert_expiring(&mut self, _id: i64, _text: &str) -> Result<()> {
        bail!("it has no expiry")
    }
}
