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
    let needed = if context.pushes_down { page.positions().end } else { usize::MAX };
    // Measurements and series are paged as one list, and the others for each measurement.
    let is_one_list = matches!(what, Listed::Measurements | Listed::Series);
    let mut listing: BTreeMap<String, BTreeSet<Vec<String>>> = BTreeMap::new();
    let mut kept = 0;
    each_chosen(context, selection, |chosen| {
        let is_past_page = |(last, _): (&String, _)| kept >= needed && *last < chosen.measurement;
        if is_one_list && listing.last_key_value().is_some_and(is_past_page) {
            return Ok(());
        }
        each_row(context, what, &chosen, needed, |row| {
            let rows = listing.entry(chosen.measurement.clone()).or_default();
            let bytes = size_bytes(&row);
            if rows.insert(row) {
                memory.grow(bytes)?;
                kept += 1;
            }
            if rows.len() > needed {
                memory.shrink(rows.pop_last().map_or(0, |row| size_bytes(&row)));
                kept -= 1;
            }
            Ok(())
        })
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
    each_chosen(context, selection, |chosen| {
        each_row(context, what, &chosen, usize::MAX, |row| {
            seen.entry(chosen.measurement.clone()).or_default().insert(hasher.hash_one(row));
            Ok(memory.grow(2 * size_of::<u64>())?)
        })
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

/// Visits at least the first `needed` rows of one measurement in one retention policy, in any order.
fn each_row(
    context: &Context,
    what: &Listed,
    chosen: &Chosen,
    needed: usize,
    mut visit: impl FnMut(Vec<String>) -> Result<()>,
) -> Result<()> {
    let &Chosen { reader, ref measurement, range, ref predicate } = chosen;
    let mut add = |row: Vec<String>| {
        context.store.request().step()?;
        visit(row)
    };
    let chosen_keys = |choice: Option<&KeyChoice>| -> Result<Vec<String>> {
        let keys = reader.tag_keys(range, predicate)?.into_iter();
        Ok(keys.filter(|key| choice.is_none_or(|choice| choice.includes(key))).collect())
    };
    match what {
        Listed::Measurements => {
            reader.measurements(range, predicate)?.into_iter().try_for_each(|name| add(vec![name]))
        }
        Listed::Series => each_series(chosen, needed, |key| add(vec![key])),
        Listed::TagKeys(choice) => {
            chosen_keys(choice.as_ref())?.into_iter().try_for_each(|key| add(vec![key]))
        }
        Listed::TagValues(choice) => {
            let mut left = needed;
            for key in chosen_keys(Some(choice))? {
                if left == 0 {
                    break;
                }
                let values = reader.first_tag_values(range, predicate, &key, left)?;
                left -= values.len();
                values.into_iter().try_for_each(|value| add(vec![key.clone(), value]))?;
            }
            Ok(())
        }
        Listed::FieldKeys => {
            let present = reader.field_keys(range, predicate)?;
            let fields = reader.fields(measurement)?.into_iter();
            fields
                .filter(|(name, _)| present.binary_search(name).is_ok())
                .try_for_each(|(name, kind)| add(vec![name, kind.name().to_owned()]))
        }
    }
}

/// Series are listed in the order of their line protocol, whose punctuation sorts otherwise than that of a scan. But among
/// those with the same first tag key, a scan gives rising values, and escaping a value never makes it less.
fn each_series(
    chosen: &Chosen,
    needed: usize,
    mut visit: impl FnMut(String) -> Result<()>,
) -> Result<()> {
    let mut scan = chosen.reader.scan(chosen.range, &chosen.predicate)?;
    // The greatest of the first `needed` series that were found.
    let (mut found, mut greatest) = (0, String::new());
    while let Some(series) = scan.next() {
        let series = series?;
        let text = series.key.to_string();
        if found >= needed && text > greatest {
            if let Some((key, value)) = series.key.tags().next() {
                let start = format!("{},{key}={value}", series.key.measurement());
                if text.starts_with(&start) && start > greatest {
                    scan.skip_first_tag(&series.key)?;
                }
            }
        } else if series.has_points()? {
            if found < needed && text > greatest {
                greatest.clone_from(&text);
            }
            found += 1;
            visit(text)?;
        }
    }
    Ok(())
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
