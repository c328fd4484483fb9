//! The values of many keys, as a reading saw them, in one statement.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::Store;
use super::pages::{HELD, LATER, is_earlier, moved_on_from};
use super::pool::{column, value};
use super::ranges::ANSWER_BYTES;
use super::readings::Reading;
use super::runtime::Pending;
use crate::Error;
use crate::backend::SharedKey;

/// Its rows are those of a [page](super::pages). A row without a key says that the snapshot has expired.
const KEYS: &str = concat!(
    "WITH present AS MATERIALIZED (SELECT ", moved_on_from!(), " AS moved_on_from FROM lanes)
    SELECT key, kind, CASE WHEN sum(octet_length(value)) OVER (ROWS UNBOUNDED PRECEDING) <= $4 THEN value END
    FROM (
        SELECT key, (stamp > ($1::bigint[])[lane])::integer, CASE WHEN stamp <= ($1::bigint[])[lane] THEN value END FROM keys
        WHERE key = ANY ($3::bytea[])
        UNION ALL SELECT key, 2, before FROM history
        WHERE (SELECT moved_on_from FROM present) IS NOT NULL AND key = ANY ($3::bytea[]) AND ", is_earlier!(), "
    ) AS found (key, kind, value)
    UNION ALL SELECT NULL, NULL, NULL FROM trimmed WHERE rank > $2"
);

pub(super) struct Values {
    /// `None` for a key that is absent. A key whose value did not fit in the answer is left out.
    pub(super) by_key: HashMap<SharedKey, Option<Bytes>>,
    /// The keys that have been written since the snapshot.
    pub(super) outdated: Vec<SharedKey>,
}

impl Store {
    /// Asks for values, which are fetched and decoded while the caller goes on.
    pub(super) fn ask_for_values(
        self: &Arc<Self>,
        reading: &Arc<Reading>,
        keys: Vec<SharedKey>,
    ) -> Pending<Values> {
        let (store, reading) = (Arc::clone(self), Arc::clone(reading));
        self.runtime.start_call(async move {
            let Reading { stamps, rank, .. } = &*reading;
            let wanted = Vec::from_iter(keys.iter().map(|key| &**key));
            let rows =
                store.pool.query(KEYS, &[stamps, rank, &wanted, &(ANSWER_BYTES as i64)]).await?;
            let by_key = keys.into_iter().map(|key| (key, None)).collect();
            let mut values = Values { by_key, outdated: Vec::new() };
            for row in &rows {
                let key = column::<Option<&[u8]>>(row, 0)?.ok_or(Error::SnapshotExpired)?;
                let kind: i32 = column(row, 1)?;
                if kind != HELD {
                    values.outdated.push(key.into());
                }
                match value(Some(row), 2)? {
                    _ if kind == LATER => {}
                    Some(value) => _ = values.by_key.insert(key.into(), Some(value)),
                    None => _ = values.by_key.remove(key),
                }
            }
            Ok(values)
        })
    }
}
