//! The keys that one row occupies.

use trefoil_engine::inspect::{Explained, Footprint};
use trefoil_engine::rights::Right;
use trefoil_engine::{KeyRange, Transaction};

use crate::{Result, Table, Value, catalog, layout, require};

/// The keys of the row with this primary key, or of a partition's static cells: headers, index
/// entries, elements and deadlines.
pub fn footprint(tx: &Transaction, table: &Table, key: &[Value]) -> Result<Vec<Explained>> {
    catalog::check_right(tx, Right::Read, &table.keyspace, Some(&table.name))?;
    let partition_length = table.partition_key().len();
    require!(
        key.len() == partition_length || key.len() == table.primary_key().len(),
        "give the whole primary key"
    );
    let partition = layout::partition(&table.0, key);
    let mut headers = vec![
        layout::header(table, &partition, key),
        layout::header(table, &partition, &key[..partition_length]),
    ];
    headers.dedup();
    let mut footprint = Footprint::new(tx);
    for header in &headers {
        footprint.record(&table.0, header)?;
        for column in &table.columns {
            footprint.range(&KeyRange::prefix(&layout::elements(&table.0, column.id, header)))?;
        }
    }
    Ok(footprint.finish()?)
}
