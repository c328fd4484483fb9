//! The first entries of many ranges, as a reading saw them, in one statement.

use std::sync::Arc;

use tokio_postgres::Row;

use super::Store;
use super::limits::Limits;
use super::pages::{EARLIER, Page, PageRequest, is_earlier, moved_on_from};
use super::pool::{Parameters, column};
use super::readings::Reading;
use crate::{Error, Result};

/// The values of one answer. Those beyond are left out.
pub(super) const ANSWER_BYTES: usize = 2 << 20;
/// A range in which so many keys have changed since the reading is left to be read by pages.
const MOST_CHANGED_KEYS: usize = 64;

/// Its rows are those of a [page](super::pages), and the place of their range. The one row without a key says whether the
/// snapshot has expired, and has the present version of the catalog for a place.
const RANGES: &str = concat!(
    "WITH present AS MATERIALIZED (SELECT ", moved_on_from!(), " AS moved_on_from, sum(catalog)::bigint AS catalog FROM lanes)
    SELECT key, kind, CASE WHEN sum(octet_length(value)) OVER (ROWS UNBOUNDED PRECEDING) <= $7 THEN value END, place
    FROM (
        SELECT unnest($3::bytea[]) AS low, unnest($4::bytea[]) AS high, unnest($5::bigint[]) AS most,
            unnest($6::boolean[]) AS is_descending, generate_series(0, cardinality($5::bigint[]) - 1)::bigint AS place
    ) AS wanted, LATERAL (
        (
            SELECT key, (stamp > ($1::bigint[])[lane])::integer, CASE WHEN stamp <= ($1::bigint[])[lane] THEN value END FROM keys
            WHERE NOT is_descending AND key >= low AND key < high ORDER BY key LIMIT most
        ) UNION ALL (
            SELECT key, (stamp > ($1::bigint[])[lane])::integer, CASE WHEN stamp <= ($1::bigint[])[lane] THEN value END FROM keys
            WHERE is_descending AND key >= low AND key < high ORDER BY key DESC LIMIT most
        ) UNION ALL (
            SELECT key, 2, before FROM history
            WHERE (SELECT moved_on_from FROM present) IS NOT NULL AND key >= low AND key < high AND ", is_earlier!(), " LIMIT $8
        )
    ) AS found (key, kind, value)
    UNION ALL SELECT NULL, ((SELECT rank FROM trimmed) > $2)::integer, NULL, catalog FROM present"
);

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
            let lows = Vec::from_iter(wanted.iter().map(|it| it.range.start()));
            let highs = Vec::from_iter(wanted.iter().map(|it| it.range.end()));
            let counts = Vec::from_iter(wanted.iter().map(|it| it.limit as i64));
            let are_descending = Vec::from_iter(wanted.iter().map(|it| it.is_descending));
            #[rustfmt::skip]
            let parameters: Parameters<'_> = &[
                &reading.stamps, &reading.rank, &lows, &highs, &counts, &are_descending,
                &(ANSWER_BYTES as i64), &(MOST_CHANGED_KEYS as i64),
            ];
            store.pool.query(RANGES, parameters).await
        })?;
        Ranges::read(&rows, requests)
    }
}

impl Ranges {
    fn read(rows: &[Row], requests: &[PageRequest]) -> Result<Self> {
        let misshapen = || Error::damaged("the store's answer for several ranges");
        let (mut parts, mut catalog_version) = (vec![(Vec::new(), 0); requests.len()], None);
        for row in rows {
            let (kind, place): (i32, i64) = (column(row, 1)?, column(row, 3)?);
            if column::<Option<&[u8]>>(row, 0)?.is_some() {
                let (own_rows, changed_keys) =
                    parts.get_mut(place as usize).ok_or_else(misshapen)?;
                own_rows.push(row);
                *changed_keys += usize::from(kind == EARLIER);
            } else if kind != 0 {
                return Err(Error::SnapshotExpired);
            } else {
                catalog_version = Some(place);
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
