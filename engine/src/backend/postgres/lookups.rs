//! New readings, and keys as earlier readings saw them. All that wait share one statement,
//! since a round trip costs both ends more than the work in it.

use std::slice;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio_postgres::Row;

use super::Store;
use super::limits::Limits;
use super::pool::{column, value};
use super::readings::{READ_LANES, Reading, read_lanes};
use super::runtime::Reply;
use crate::backend::SharedKey;
use crate::{Error, Result};

/// A row for each key: the present reading in three columns, and then what [`Found`] is made of. Unless the key's row is
/// in its snapshot, `history` is read backwards to the first version that was, which counts if it was replaced later.
const GET: &str = concat!(
    "WITH present AS MATERIALIZED (",
    read_lanes!(),
    ")
    SELECT present.*, NOT current.is_held,
        CASE WHEN current.is_held THEN current.value ELSE (
            SELECT CASE WHEN stamp > ($2::bigint[])[first + lane] THEN before END FROM history
            WHERE key = wanted.key AND before_stamp <= ($2::bigint[])[first + before_lane] ORDER BY stamp DESC LIMIT 1
        ) END,
        (SELECT rank FROM trimmed)
    FROM present, (SELECT unnest($1::bytea[]) AS key, generate_series(0, cardinality($2::bigint[]) - 1, 16) AS first) AS wanted
    LEFT JOIN LATERAL (
        SELECT value, stamp <= ($2::bigint[])[first + lane] AS is_held FROM keys WHERE key = wanted.key OFFSET 0
    ) AS current ON true
    ORDER BY first"
);

pub(super) enum Request {
    Reading(Reply<Arc<Reading>>),
    Value(Lookup, Reply<Found>),
}

pub(super) struct Lookup {
    pub(super) key: SharedKey,
    pub(super) reading: Arc<Reading>,
}

impl Request {
    /// A request for a value takes the next of `rows`.
    fn answer(&self, present: &Arc<Reading>, rows: &mut slice::Iter<'_, Row>) {
        match self {
            Self::Reading(reply) => drop(reply.send(Ok(Arc::clone(present)))),
            Self::Value(lookup, reply) => {
                drop(reply.send(Found::read(rows.next(), &lookup.reading)))
            }
        }
    }

    fn fail(&self, error: &Error) {
        match self {
            Self::Reading(reply) => drop(reply.send(Err(error.clone()))),
            Self::Value(_, reply) => drop(reply.send(Err(error.clone()))),
        }
    }
}

pub(super) struct Found {
    pub(super) value: Option<Bytes>,
    /// Whether it has been written since the snapshot.
    pub(super) is_outdated: bool,
    /// The store's, not the snapshot's.
    pub(super) catalog_version: i64,
}

impl Found {
    fn read(row: Option<&Row>, reading: &Reading) -> Result<Self> {
        if column::<i64>(row, 5)? > reading.rank {
            return Err(Error::SnapshotExpired);
        }
        let value = value(row, 4)?;
        // A key that has no row but had a value has been deleted.
        let is_outdated = column::<Option<bool>>(row, 3)?.unwrap_or(value.is_some());
        Ok(Self { value, is_outdated, catalog_version: column(row, 1)? })
    }
}

impl Store {
    pub(super) fn read_lanes(&self, limits: Limits<'_>) -> Result<Arc<Reading>> {
        self.runtime.ask(limits, |reply| self.wanted_lookups.add(Request::Reading(reply)))
    }

    pub(super) fn get(&self, lookup: Lookup, limits: Limits<'_>) -> Result<Found> {
        self.runtime.ask(limits, |reply| self.wanted_lookups.add(Request::Value(lookup, reply)))
    }

    /// One statement at a time: a second beside it would only halve the batches.
    pub(super) async fn serve_lookups(self: Arc<Self>) {
        loop {
            let requests = self.wanted_lookups.take().await;
            match self.look_up(&requests).await {
                Ok((present, rows)) => {
                    let mut rows = rows.iter();
                    requests.iter().for_each(|request| request.answer(&present, &mut rows));
                }
                Err(error) => requests.iter().for_each(|request| request.fail(&error)),
            }
        }
    }

    async fn look_up(&self, requests: &[Request]) -> Result<(Arc<Reading>, Vec<Row>)> {
        let (mut keys, mut stamps) = (Vec::<&[u8]>::new(), Vec::<i64>::new());
        for request in requests {
            if let Request::Value(lookup, _) = request {
                keys.push(&lookup.key);
                stamps.extend(&lookup.reading.stamps);
            }
        }
        let asked = Instant::now();
        let rows = match keys.is_empty() {
            true => self.pool.query(READ_LANES, &[]).await?,
            false => self.pool.query(GET, &[&keys, &stamps]).await?,
        };
        Ok((self.readings.note(&rows, asked)?, rows))
    }
}
