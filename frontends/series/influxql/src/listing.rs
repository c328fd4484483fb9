//! Lists and counts measurements, series, tags and fields.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};

use crate::selection::{Chosen, each_chosen};
use crate::syntax::{Counted, KeyChoice, Listed, Name, Page, Selection};
use crate::{Cell, Context, Header, Result, Sink, output};

pub(crate) fn send_rows(
    context: &Context,
    what: &Listed,
    selection: &Selection,
    page: Page,
    sink: &mut dyn Sink,
) -> Result<()> {
    let mut memory = context.store.request().reservation();
    let size_bytes =
        |row: &[String]| row.iter().map(|text| text.len() + 3 * size_of::<String>()).sum();
    let mut listing: BTreeMap<String, BTreeSet<Vec<String>>> = BTreeMap::new();
    each_row(context, what, selection, |measurement, row| {
        memory.grow(size_bytes(&row))?;
        let rows = listing.entry(measurement.to_owned()).or_default();
        rows.insert(row);
        if page.limit > 0 && rows.len() > page.offset.saturating_add(page.limit) {
            memory.shrink(rows.pop_last().map_or(0, |row| size_bytes(&row)));
        }
        Ok(())
    })?;

    let cells = |row: Vec<String>| Ok(row.into_iter().map(Cell::of).collect());
    let columns: &[&str] = match what {
        Listed::Measurements | Listed::Series => {
            let header = match what {
                Listed::Series => Header::new("", &["key"]),
                _ => Header::new("measurements", &["name"]),
            };
            return output::send(sink, header, page.of(listing.into_values().flatten().map(cells)));
        }
        Listed::TagKeys(_) => &["tagKey"],
        Listed::TagValues(_) => &["key", "value"],
        Listed::FieldKeys => &["fieldKey", "fieldType"],
    };
    listing.into_iter().try_for_each(|(measurement, rows)| {
        output::send(sink, Header::new(&measurement, columns), page.of(rows.into_iter().map(cells)))
    })
}

pub(crate) fn send_counts(
    context: &Context,
    what: &Listed,
    selection: &Selection,
    counted: Counted,
    sink: &mut dyn Sink,
) -> Result<()> {
    // A row can come from several retention policies. Its hash stands for it, so that millions fit.
    let (mut memory, hasher) = (context.store.request().reservation(), RandomState::new());
    let mut seen: BTreeMap<String, HashSet<u64>> = BTreeMap::new();
    each_row(context, what, selection, |measurement, row| {
        seen.entry(measurement.to_owned()).or_default().insert(hasher.hash_one(row));
        Ok(memory.grow(2 * size_of::<u64>())?)
    })?;

    let mut send = |name: &str, column, count| {
        output::send(sink, Header::new(name, &[column]), [Ok(vec![Cell::count(count)])])
    };
    let total = seen.values().map(HashSet::len).sum();
    match (what, counted) {
        (Listed::Measurements | Listed::Series, Counted::Estimated) => {
            send("", "cardinality estimation", total)
        }
        (Listed::Measurements, Counted::Exact) => send("", "count", total),
        _ => seen.iter().try_for_each(|(measurement, rows)| send(measurement, "count", rows.len())),
    }
}

/// Visits each row with its measurement, once for each retention policy that has it.
fn each_row(
    context: &Context,
    what: &Listed,
    selection: &Selection,
    mut visit: impl FnMut(&str, Vec<String>) -> Result<()>,
) -> Result<()> {
    each_chosen(context, selection, |Chosen { reader, measurement, range, predicate }| {
        let mut add = |row: Vec<String>| {
            context.store.request().step()?;
            visit(&measurement, row)
        };
        let chosen_keys = |choice: Option<&KeyChoice>| -> Result<Vec<String>> {
            let keys = reader.tag_keys(range, &predicate)?.into_iter();
            Ok(keys.filter(|key| choice.is_none_or(|choice| choice.includes(key))).collect())
        };
        match what {
            Listed::Measurements => reader
                .measurements(range, &predicate)?
                .into_iter()
                .try_for_each(|name| add(vec![name])),
            Listed::Series => {
                reader.series(range, &predicate)?.try_for_each(|key| add(vec![key?.to_string()]))
            }
            Listed::TagKeys(choice) => {
                chosen_keys(choice.as_ref())?.into_iter().try_for_each(|key| add(vec![key]))
            }
            Listed::TagValues(choice) => {
                chosen_keys(Some(choice))?.into_iter().try_for_each(|key| {
                    reader
                        .tag_values(range, &predicate, &key)?
                        .into_iter()
                        .try_for_each(|value| add(vec![key.clone(), value]))
                })
            }
            Listed::FieldKeys => {
                let present = reader.field_keys(range, &predicate)?;
                let mut fields = reader
                    .fields(&measurement)?
                    .into_iter()
                    .filter(|(name, _)| present.contains(name));
                fields.try_for_each(|(name, kind)| add(vec![name, kind.name().to_owned()]))
            }
        }
    })
}

impl KeyChoice {
    fn includes(&self, key: &str) -> bool {
        let is_named = self.names.iter().any(|name| match name {
            Name::Exactly(name) => name == key,
            Name::Matching(pattern) => pattern.is_match(key),
            Name::Each => true,
        });
        is_named != self.negated
    }
}
