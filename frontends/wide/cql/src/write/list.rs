//! Changing a list by index or by value, which means reading it first.
//!
//! As in Cassandra, such a change sees the list as the earlier changes of its own statement left it, but not those of
//! other statements in its batch: `DELETE l[0], l[0]` removes two items.

use trefoil_wide::value::as_i64;
use trefoil_wide::{Cell, Change, Datum, Value};

/// Where an item of the list is.
pub(super) enum Slot {
    /// In the store, at this path.
    Stored(Value),
    /// In this change, at this index, waiting to be added.
    Pending(usize, usize),
}

/// The items of the list at `position`, once `changes` are applied to what is `stored`.
pub(super) fn items(
    stored: &Datum,
    position: usize,
    changes: &[Change],
    timestamp: i64,
) -> Vec<(Slot, Value)> {
    let mut cells = stored.elements().to_vec();
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for (number, change) in changes.iter().enumerate() {
        let pending = |items: &[Value]| -> Vec<_> {
            items
                .iter()
                .enumerate()
                .map(|(index, item)| (Slot::Pending(number, index), item.clone()))
                .collect()
        };
        match change {
            Change::Append(at, items) if *at == position => after.extend(pending(items)),
            Change::Prepend(at, items) if *at == position => {
                drop(before.splice(..0, pending(items)))
            }
            Change::Clear(at) if *at == position => {
                cells.retain(|(_, cell)| cell.timestamp > timestamp)
            }
            Change::Element(at, path, value) if *at == position => {
                let written = Cell { timestamp, value: value.clone(), ends_at: None };
                if let Ok(index) =
                    cells.binary_search_by_key(&as_i64(path), |(path, _)| as_i64(path))
                    && written.beats(&cells[index].1)
                {
                    cells[index].1 = written;
                }
            }
            _ => {}
        }
    }
    before.extend(
        cells.into_iter().filter_map(|(path, cell)| Some((Slot::Stored(path), cell.value?))),
    );
    before.extend(after);
    before
}

/// Sets or deletes the item in a slot. Several must be deleted last first, so that pending indexes stay true.
pub(super) fn change(position: usize, slot: Slot, value: Option<Value>, changes: &mut Vec<Change>) {
    match slot {
        Slot::Stored(path) => changes.push(Change::Element(position, path, value)),
        Slot::Pending(number, index) => {
            let (Change::Append(_, items) | Change::Prepend(_, items)) = &mut changes[number]
            else {
                return;
            };
            // Both writes have one timestamp, so the greater value wins, and a delete wins over both.
            match value {
                Some(value) => items[index] = value.max(items[index].clone()),
                None => drop(items.remove(index)),
            }
        }
    }
}
