//! Ranges as a reading saw them: the rows of `keys` that it holds, and what `history` has of those replaced since.

use std::cmp::Reverse;
use std::sync::Arc;

use bytes::Bytes;
use tokio_postgres::Row;

use super::Store;
use super::limits::Limits;
use super::pool::{column, value};
use super::readings::Reading;
use super::runtime::Pending;
use crate::backend::{Digest, SharedKey};
use crate::{Direction, Error, KeyRange, Result};

/// Pages start small, for short scans, and grow to spread the cost of a round trip.
pub(super) const FIRST_PAGE: usize = 32;
const LARGEST_PAGE: usize = 2048;
const PAGE_BYTES: usize = 1 << 20;

/// The first two columns of each row of an answer are a key and one of these.
pub(super) const HELD: i32 = 0;
/// The key's row is later than the snapshot.
pub(super) const LATER: i32 = 1;
/// The value is the one that the snapshot holds, from `history`.
pub(super) const EARLIER: i32 = 2;

/// The lowest stamp of the snapshot in `$1` whose lane has moved on, or null if none has. Nothing older is worth
/// fetching from `history`, and its index can tell.
macro_rules! moved_on_from {
    () => {
        "min(($1::bigint[])[lane]) FILTER (WHERE stamp > ($1::bigint[])[lane])"
    };
}
pub(super) use moved_on_from;

/// Whether a row of `history` has a value that the snapshot in `$1` holds. Of each key at most one does.
macro_rules! is_earlier {
    () => {
        "stamp > (SELECT moved_on_from FROM present) AND stamp > ($1::bigint[])[lane] AND before_stamp <= ($1::bigint[])[before_lane]"
    };
}
pub(super) use is_earlier;

/// The third column is the value, unless it is large. A row without a key says that the snapshot has expired.
macro_rules! page {
    ($order:literal, $within:literal, $far_end:literal) => {
        concat!(
            "WITH present AS MATERIALIZED (SELECT ", moved_on_from!(), " AS moved_on_from FROM lanes)
            (
                SELECT key, (stamp > ($1::bigint[])[lane])::integer,
                    CASE WHEN stamp <= ($1::bigint[])[lane] AND octet_length(value) <= 16384 THEN value END
                FROM keys WHERE key >= $3 AND key < $4 ORDER BY key ", $order, " LIMIT $5
            ) UNION ALL (
                SELECT key, 2, CASE WHEN octet_length(before) <= 16384 THEN before END FROM history
                WHERE (SELECT moved_on_from FROM present) IS NOT NULL AND key >= $3 AND key < $4 AND ", is_earlier!(), "
                    AND key ", $within, " coalesce((
                        SELECT key FROM keys WHERE key >= $3 AND key < $4 ORDER BY key ", $order, " OFFSET $5 - 1 LIMIT 1
                    ), ", $far_end, ")
                ORDER BY key ", $order, " LIMIT $5
            )
            UNION ALL SELECT NULL, NULL, NULL FROM trimmed WHERE rank > $2"
        )
    };
}

/// It has no row if the keys have changed since the snapshot.
const DIGEST: &str = "
    WITH page AS (SELECT * FROM keys WHERE key >= $3 AND key < $4 ORDER BY key LIMIT $5)
    SELECT key, (SELECT sha256(string_agg(sha256(key) || sha256(value), '' ORDER BY key)) FROM page)
    FROM (SELECT key FROM page ORDER BY key DESC LIMIT 1) AS last
    WHERE (SELECT rank FROM trimmed) <= $2 AND NOT EXISTS (SELECT FROM page WHERE stamp > ($1::bigint[])[lane]) AND (
        SELECT true FROM history WHERE key >= $3 AND key <= last.key AND stamp > ($1::bigint[])[lane] LIMIT 1
    ) IS NULL";

#[derive(Clone, PartialEq)]
pub(super) struct PageRequest {
    pub(super) range: KeyRange,
    pub(super) is_descending: bool,
    pub(super) limit: usize,
}

pub(super) struct Page {
    /// In the order of the scan. A large value is left out, which bounds the size of a page.
    pub(super) entries: Vec<(SharedKey, Option<Bytes>)>,
    /// The keys that have been written since the snapshot.
    pub(super) outdated: Vec<SharedKey>,
    /// What is left of the range, unless this is its last page.
    pub(super) rest: Option<KeyRange>,
}

impl Store {
    /// Asks for a page, which is fetched and decoded while the caller goes on.
    pub(super) fn ask_for_page(
        self: &Arc<Self>,
        reading: &Arc<Reading>,
        request: PageRequest,
    ) -> Pending<Page> {
        let (store, reading) = (Arc::clone(self), Arc::clone(reading));
        self.runtime.start_call(async move {
            let sql = match request.is_descending {
                true => page!("DESC", ">=", "$3"),
                false => page!("ASC", "<=", "$4"),
            };
            let rows = store.query_range(sql, &reading, &request.range, request.limit).await?;
            Page::read(&rows, &request)
        })
    }

    pub(super) fn digest(
        self: &Arc<Self>,
        reading: &Arc<Reading>,
        range: &KeyRange,
        limit: usize,
    ) -> Result<Option<Digest>> {
        let (reading, range) = (Arc::clone(reading), range.clone());
        let rows = self.call_within(Limits::default(), |store| async move {
            store.query_range(DIGEST, &reading, &range, limit).await
        })?;
        let read = |row| Ok(Digest { last_key: column(row, 0)?, hash: column(row, 1)? });
        rows.first().map(read).transpose()
    }

    async fn query_range(
        &self,
        sql: &'static str,
        Reading { stamps, rank, .. }: &Reading,
        range: &KeyRange,
        limit: usize,
    ) -> Result<Vec<Row>> {
        self.pool.query(sql, &[stamps, rank, &range.start(), &range.end(), &(limit as i64)]).await
    }
}

impl Page {
    /// How many keys to ask for after this page, which `request` asked for.
    pub(super) fn next_limit(&self, request: &PageRequest) -> usize {
        let bytes: usize = self.entries.iter().flat_map(|(_, value)| value).map(Bytes::len).sum();
        let fitting = request.limit * PAGE_BYTES / bytes.max(1);
        fitting.min(request.limit * 4).clamp(FIRST_PAGE, LARGEST_PAGE)
    }

    /// What it holds for a key in its range, if its entries rise. `None` for a value that was left out.
    pub(super) fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        match self.entries.binary_search_by(|(held, _)| (**held).cmp(key)) {
            Ok(place) => self.entries[place].1.clone().map(Some),
            Err(_) => Some(None),
        }
    }

    pub(super) fn has_all_values(&self) -> bool {
        self.entries.iter().all(|(_, value)| value.is_some())
    }

    pub(super) fn read<'a>(
        rows: impl IntoIterator<Item = &'a Row>,
        request: &PageRequest,
    ) -> Result<Self> {
        let mut found = Vec::new();
        for row in rows {
            let key = column::<Option<&[u8]>>(row, 0)?.ok_or(Error::SnapshotExpired)?;
            found.push((key, column::<i32>(row, 1)?, row));
        }
        let direction =
            if request.is_descending { Direction::Descending } else { Direction::Ascending };
        match direction {
            Direction::Ascending => found.sort_by_key(|&(key, ..)| key),
            Direction::Descending => found.sort_by_key(|&(key, ..)| Reverse(key)),
        }
        // The page ends where the first of its two parts was cut off.
        let mut counts = [0, 0];
        let last = found.iter().find(|(_, kind, _)| {
            let count = &mut counts[usize::from(*kind == EARLIER)];
            *count += 1;
            *count == request.limit
        });
        let rest = last.map(|(key, ..)| request.range.clone().after(key, direction));
        let (mut entries, mut outdated) = (Vec::with_capacity(found.len()), Vec::new());
        for (key, kind, row) in found {
            if kind != HELD {
                outdated.push(key.into());
            }
            if kind != LATER && rest.as_ref().is_none_or(|rest| !rest.contains(key)) {
                entries.push((key.into(), value(Some(row), 2)?));
            }
        }
        Ok(Self { entries, outdated, rest })
    }
}
