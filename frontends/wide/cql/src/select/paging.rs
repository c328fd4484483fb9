//! The paging state: where a page ended. The client keeps it, so the server holds nothing between pages.

use trefoil_wide::schema::Schema;
use trefoil_wide::value::{self, as_i64, composite};
use trefoil_wide::{Result, Type, Value, invalid};

/// How far a query has got.
#[derive(Clone)]
pub(super) struct Progress {
    /// The key of the last row used; empty before the first.
    pub key: Vec<Value>,
    /// How many more results the `LIMIT` allows.
    pub left: i64,
    /// How many more the last row's partition may give.
    pub left_in_partition: i64,
}

impl Progress {
    pub(super) fn encode(&self) -> Value {
        let counts = [value::bigint(self.left), value::bigint(self.left_in_partition)];
        composite::tuple(counts.iter().chain(&self.key).map(Some))
    }

    pub(super) fn decode(schema: &Schema, state: &Value) -> Result<Progress> {
        let key_types = schema.primary_key().iter().map(|column| column.ty.clone());
        let ty = Type::Tuple([Type::BigInt, Type::BigInt].into_iter().chain(key_types).collect());
        let parts =
            value::checked(&ty, state.clone()).and_then(|state| composite::items(&ty, &state));
        match parts.as_deref() {
            Ok([left, left_in_partition, key @ ..])
                if key.len() == schema.partition_key().len()
                    || key.len() == schema.primary_key().len() =>
            {
                Ok(Progress {
                    key: key.to_vec(),
                    left: as_i64(left),
                    left_in_partition: as_i64(left_in_partition),
                })
            }
            _ => Err(invalid!("the paging state does not belong to this query")),
        }
    }
}
