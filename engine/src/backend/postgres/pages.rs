//! Ranges as a reading saw them: `keys`, corrected by the first later entry in `history`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tokio_postgres::Row;

use super::Store;
use super::limits::Limits;
use super::pool::{column, value};
use super::readings::Reading;
use crate::backend::{Digest, SharedKey};
use crate::{Direction, Error, KeyRange, Result};

/// Pages start small, for short scans, and grow to spread the cost of a round trip.
pub(super) const FIRST_PAGE: usize = 32;
const LARGEST_PAGE: usize = 1024;
const PAGE_BYTES: usize = 1 << 20;

/// Its rows are a key, whether that is from `history`, whether it has a value, and the value unless it
/// is large. A row without a key says that the snapshot has expired.
macro_rules! page {
    ($order:literal, $within:literal, $far_end:literal) => {
        concat!(
            "WITH page AS (SELECT key, value FROM keys WHERE key >= $1 AND key < $2 ORDER BY key ", $order, " LIMIT $3)
            SELECT key, false, true, CASE WHEN octet_length(value) <= 16384 THEN value END FROM page
            UNION ALL (
                SELECT DISTINCT ON (key) key, true, before IS NOT NULL,
                    CASE WHEN octet_length(before) <= 16384 THEN before END
                FROM history WHERE key >= $1 AND key < $2 AND NOT is_lock AND stamp > ($4::bigint[])[lane]
                    AND key ", $within, " coalesce((SELECT key FROM page ORDER BY key ", $order, " OFFSET $3 - 1), ", $far_end, ")
                ORDER BY key ", $order, ", stamp LIMIT $3
            )
            UNION ALL SELECT NULL, NULL, NULL, NULL FROM trimmed WHERE rank > $5"
        )
    };
}

/// It has no row if the keys have changed since the snapshot.
const DIGEST: &str = "
    WITH page AS (SELECT key, value FROM keys WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3)
    SELECT key, (SELECT sha256(string_agg(sha256(key) || sha256(value), '' ORDER BY key)) FROM page)
    FROM (SELECT key FROM page ORDER BY key DESC LIMIT 1) AS last
    WHERE (SELECT rank FROM trimmed) <= $5 AND (
        SELECT true FROM history WHERE key >= $1 AND key <= last.key AND stamp > ($4::bigint[])[lane] LIMIT 1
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
    pub(super) fn page(
        self: &Arc<Self>,
        reading: &Arc<Reading>,
        request: &PageRequest,
        limits: Limits<'_>,
    ) -> Result<Page> {
        let sql = if request.is_descending {
            page!("DESC", ">=", "$1")
        } else {
            page!("ASC", "<=", "$2")
        };
        Page::read(&self.query_range(sql, reading, &request.range, request.limit, limits)?, request)
    }

    pub(super) fn digest(
        self: &Arc<Self>,
        reading: &Arc<Reading>,
        range: &KeyRange,
        limit: usize,
    ) -> Result<Option<Digest>> {
        let rows = self.query_range(DIGEST, reading, range, limit, Limits::default())?;
        let read = |row| Ok(Digest { last_key: column(row, 0)?, hash: column(row, 1)? });
        rows.first().map(read).transpose()
    }

    fn query_range(
        self: &Arc<Self>,
        sql: &'static str,
        reading: &Arc<Reading>,
        range: &KeyRange,
        limit: usize,
        limits: Limits<'_>,
    ) -> Result<Vec<Row>> {
        let (reading, range, limit) = (Arc::clone(reading), range.clone(), limit as i64);
        self.call_within(limits, |store| async move {
            let Reading { stamps, rank, .. } = &*reading;
            store.pool.query(sql, &[&range.start(), &range.end(), &limit, stamps, rank]).await
        })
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
        let (mut current, mut earlier) = (BTreeMap::new(), BTreeMap::new());
        for row in rows {
            let key = column::<Option<&[u8]>>(row, 0)?.ok_or(Error::SnapshotExpired)?;
            if column(row, 1)? { &mut earlier } else { &mut current }.insert(key, row);
        }
        // The page ends where the first of its two parts was cut off.
        let full = [&current, &earlier].into_iter().filter(|part| part.len() == request.limit);
        let (direction, last) = match request.is_descending {
            false => (Direction::Ascending, full.filter_map(|part| part.keys().next_back()).min()),
            true => (Direction::Descending, full.filter_map(|part| part.keys().next()).max()),
        };
        let rest = last.map(|last| request.range.clone().after(last, direction));
        let outdated = earlier.keys().map(|&key| key.into()).collect();
        current.extend(earlier);
        let mut entries = Vec::new();
        for (key, row) in current {
            if column(row, 2)? && rest.as_ref().is_none_or(|rest| !rest.contains(key)) {
                entries.push((key.into(), value(Some(row), 3)?));
            }
        }
        if request.is_descending {
            entries.reverse();
        }
        Ok(Self { entries, outdated, rest })
    }
}
