//! New readings, and keys as earlier readings saw them. All that wait share one statement,
//! since a round trip costs both ends more than the work in it.

use std::slice;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio_postgres::Row;

use super::Store;
use super::pool::{column, value};
use super::readings::{READ_LANES, Reading, read_lanes};
use super::runtime::Reply;
use crate::backend::SharedKey;
use crate::{Error, Result};

/// A row for each key: the present reading in three columns, and then what [`Found`] is made of.
/// The value is that in `keys`, unless `history` has an entry later than the key's snapshot.
const GET: &str = concat!(
    "WITH present AS MATERIALIZED (",
    read_lanes!(),
    ")
    SELECT present.*, later.stamp IS NOT NULL,
        CASE WHEN later.stamp IS NULL THEN (SELECT value FROM keys WHERE key = wanted.key AND octet_length(value) <= most_bytes)
            WHEN octet_length(later.before) <= most_bytes THEN later.before END,
        (SELECT rank FROM trimmed)
    FROM present, unnest($1::bytea[], $3::int[]) WITH ORDINALITY AS wanted (key, most_bytes, place)
    LEFT JOIN LATERAL (
        SELECT stamp, before FROM history WHERE key = wanted.key AND NOT is_lock AND stamp > coalesce((
            SELECT stamp FROM history WHERE key = wanted.key AND stamp <= ($2::bigint[])[(place - 1) * 16 + lane]
            ORDER BY stamp DESC LIMIT 1
        ), 0) ORDER BY stamp LIMIT 1
    ) AS later ON true
    ORDER BY place"
);

pub(super) enum Request {
    Reading(Reply<Arc<Reading>>),
    Values(Lookup, Reply<Vec<Found>>),
}

pub(super) struct Lookup {
    pub(super) keys: Vec<SharedKey>,
    pub(super) reading: Arc<Reading>,
    /// A longer value is left out.
    pub(super) most_bytes: i32,
}

impl Request {
    /// A request for values takes the next of `rows` for each.
    fn answer(&self, present: &Arc<Reading>, rows: &mut slice::Iter<'_, Row>) {
        match self {
            Self::Reading(reply) => drop(reply.send(Ok(Arc::clone(present)))),
            Self::Values(Lookup { keys, reading, .. }, reply) => {
                // Every row is taken, even after an error, since the next request's follow.
                let found = Vec::from_iter(keys.iter().map(|_| Found::read(rows.next(), reading)));
                drop(reply.send(found.into_iter().collect()));
            }
        }
    }

    fn fail(&self, error: &Error) {
        match self {
            Self::Reading(reply) => drop(reply.send(Err(error.clone()))),
            Self::Values(_, reply) => drop(reply.send(Err(error.clone()))),
        }
    }
}

pub(super) struct Found {
    pub(super) value: Option<Bytes>,
    /// Whether it has been written since the snapshot.
    pub(super) is_outdated: bool,
}

impl Found {
    fn read(row: Option<&Row>, reading: &Reading) -> Result<Self> {
        if column::<i64>(row, 5)? > reading.rank {
            return Err(Error::SnapshotExpired);
        }
        Ok(Self { value: value(row, 4)?, is_outdated: column(row, 3)? })
    }
}

impl Store {
    pub(super) fn read_lanes(&self, deadline: Option<Instant>) -> Result<Arc<Reading>> {
        self.runtime.ask(deadline, |reply| self.wanted_lookups.add(Request::Reading(reply)))
    }

    /// Finds something for each key.
    pub(super) fn get(&self, lookup: Lookup, deadline: Option<Instant>) -> Result<Vec<Found>> {
        self.runtime.ask(deadline, |reply| self.wanted_lookups.add(Request::Values(lookup, reply)))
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
        let mut most_bytes = Vec::<i32>::new();
        for request in requests {
            let Request::Values(lookup, _) = request else { continue };
            for key in &lookup.keys {
                keys.push(key);
                stamps.extend(&lookup.reading.stamps);
                most_bytes.push(lookup.most_bytes);
            }
        }
        let asked = Instant::now();
        let rows = match keys.is_empty() {
            true => self.pool.query(READ_LANES, &[]).await?,
            false => self.pool.query(GET, &[&keys, &stamps, &most_bytes]).await?,
        };
        Ok((self.readings.note(&rows, asked)?, rows))
    }
}
