//! The first entries of many ranges, as a reading saw them, in one statement.

use std::sync::Arc;

use foldhash::HashMap;
use tokio_postgres::Row;

use super::Store;
use super::limits::Limits;
use super::pages::{Page, PageRequest};
use super::pool::{Parameters, column};
use super::readings::Reading;
use crate::{Error, Result};

/// The values of one answer. Those beyond are left out.
pub(super) const ANSWER_BYTES: usize = 2 << 20;
/// A range in which so many keys have changed since the reading is left to be read by pages.
const MOST_CHANGED_KEYS: usize = 64;

/// Its rows are those of a [page](super::pages), and the place of their range. Single keys have none: they are looked up
/// together, which is five times as quick. The one row without a key says whether the snapshot has expired, and has the
/// present version of the catalog for a place.
const RANGES: &str = "
    WITH present AS MATERIALIZED (SELECT sum(stamp)::bigint <> $7 AS has_changed, sum(catalog)::bigint AS catalog FROM lanes)
    SELECT key, is_earlier, value IS NOT NULL,
        CASE WHEN sum(octet_length(value)) OVER (ROWS UNBOUNDED PRECEDING) <= $8 THEN value END, place
    FROM (
        SELECT key, false, value, NULL::bigint FROM keys WHERE key = ANY ($1::bytea[])
        UNION ALL (
            SELECT DISTINCT ON (key) key, true, before, NULL::bigint FROM history
            WHERE (SELECT has_changed FROM present) AND key = ANY ($1::bytea[]) AND NOT is_lock AND stamp > ($6::bigint[])[lane]
            ORDER BY key, stamp
        )
        UNION ALL SELECT found.*, place
        FROM unnest($2::bytea[], $3::bytea[], $4::bigint[], $5::boolean[]) WITH ORDINALITY AS wanted (low, high, most, is_descending, place),
        LATERAL (
            (SELECT key, false, value FROM keys WHERE NOT is_descending AND key >= low AND key < high ORDER BY key LIMIT most)
            UNION ALL
            (SELECT key, false, value FROM keys WHERE is_descending AND key >= low AND key < high ORDER BY key DESC LIMIT most)
            UNION ALL (
                SELECT DISTINCT ON (key) key, true, before FROM history
                WHERE (SELECT has_changed FROM present) AND key >= low AND key < high AND NOT is_lock AND stamp > ($6::bigint[])[lane]
                ORDER BY key, stamp LIMIT $9
            )
        ) AS found
    ) AS entries (key, is_earlier, value, place)
    UNION ALL SELECT NULL, (SELECT rank FROM trimmed) > $7, NULL, NULL, catalog FROM present";

pub(super) struct Ranges {
    /// One for each request. `None` where too much has changed.
    pub(super) pages: Vec<Option<Page>>,
    /// The store's, not the reading's.
    pub(super) catalog_version: i64,
}

impl Store {
    pub(super) fn ranges(
        self: &Arc<Self>,
        reading: &Arc<Reading>,
        requests: &Arc<[PageRequest]>,
        limits: Limits<'_>,
    ) -> Result<Ranges> {
        let (reading, wanted) = (Arc::clone(reading), Arc::clone(requests));
        let rows = self.call_within(limits, |store| async move {
            let keys = Vec::from_iter(wanted.iter().filter_map(single_key));
            let ranges = || wanted.iter().filter(|it| single_key(it).is_none());
            let lows = Vec::from_iter(ranges().map(|it| it.range.start()));
            let highs = Vec::from_iter(ranges().map(|it| it.range.end()));
            let counts = Vec::from_iter(ranges().map(|it| it.limit as i64));
            let are_descending = Vec::from_iter(ranges().map(|it| it.is_descending));
            #[rustfmt::skip]
            let parameters: Parameters<'_> = &[
                &keys, &lows, &highs, &counts, &are_descending, &reading.stamps, &reading.rank,
                &(ANSWER_BYTES as i64), &(MOST_CHANGED_KEYS as i64),
            ];
            store.pool.query(RANGES, parameters).await
        })?;
        Ranges::read(&rows, requests)
    }
}

/// The only key that its range can hold, if there is just one.
fn single_key(PageRequest { range, .. }: &PageRequest) -> Option<&[u8]> {
    (range.end().strip_suffix(&[0]) == Some(range.start())).then(|| range.start())
}

impl Ranges {
    fn read(rows: &[Row], requests: &[PageRequest]) -> Result<Self> {
        let misshapen = || Error::damaged("the store's answer for several ranges");
        let (mut parts, mut catalog_version) = (vec![(Vec::new(), 0); requests.len()], None);
        let (mut by_key, mut by_place) = (HashMap::default(), HashMap::default());
        for (position, request) in requests.iter().enumerate() {
            match single_key(request) {
                Some(key) => by_key.insert(key, position),
                None => by_place.insert(by_place.len() as i64 + 1, position),
            };
        }
        for row in rows {
            let (is_flagged, place): (bool, Option<i64>) = (column(row, 1)?, column(row, 4)?);
            if let Some(key) = column::<Option<&[u8]>>(row, 0)? {
                let position = place.map_or_else(|| by_key.get(key), |place| by_place.get(&place));
                let (own_rows, changed_keys) = &mut parts[*position.ok_or_else(misshapen)?];
                own_rows.push(row);
                *changed_keys += usize::from(is_flagged);
            } else if is_flagged {
                return Err(Error::SnapshotExpired);
            } else {
                catalog_version = place;
            }
        }
        let page = |((rows, changed_keys), request): ((Vec<&Row>, usize), _)| {
            (changed_keys < MOST_CHANGED_KEYS).then(|| Page::read(rows, request)).transpose()
        };
        Ok(Self {
            pages: parts.into_iter().zip(requests).map(page).collect::<Result<_>>()?,
            catalog_version: catalog_version.ok_or_else(misshapen)?,
        })
    }
}
