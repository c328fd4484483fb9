//! Finding records through the most selective of several indexes.
//!
//! No statistics are kept, so the searches race: each reads one entry in turn, and the first to run out has the fewest
//! matches. If none does soon, the equality that has got furthest among the tokens is the sparsest.

use trefoil_engine::index::IndexCursor;
use trefoil_engine::{Direction, KeyRange, Part, Transaction};

use super::{Probe, Wanted};
use crate::indexing::entry;
use crate::layout::{self, Entry, Place};
use crate::{Error, Result, invalid};

/// A range search collects its matches to sort them. Past this many, scanning the table costs less and takes no memory.
const MOST_SORTED_MATCHES: usize = 20_000;
/// How many entries each search reads in a race. They cost about as much as a page of a hundred rows.
const RACED_ENTRIES: usize = 512;

/// The keys of the records that may match, in key order.
pub(super) struct Matches {
    known: std::vec::IntoIter<Vec<u8>>,
    /// The later ones of an equality, whose entries already sort by record.
    rest: Option<IndexCursor>,
}

struct Search {
    entries: IndexCursor,
    is_equality: bool,
    /// Records with lesser keys are not wanted.
    from: Vec<u8>,
    records: Vec<Vec<u8>>,
}

impl Search {
    fn open(tx: &Transaction, table: &Entry, probe: &Probe, from: &[u8]) -> Result<Search> {
        let index = table
            .index(&probe.index)
            .ok_or_else(|| invalid!("there is no index {}", probe.index))?;
        let position = table
            .definition
            .position_of(index.definition.column)
            .ok_or_else(|| Error::damaged("index"))?;
        let column = &table.definition.columns[position];
        let from = if column.spread {
            layout::elements(table, column.id, from).into_bytes()
        } else {
            from.to_vec()
        };
        let range = match &probe.wanted {
            Wanted::Equal(values) => {
                let entry = entry(index, column, &values.iter().collect::<Vec<_>>());
                KeyRange::new(
                    entry.clone().with(Part::Key(&from)).into_bytes(),
                    KeyRange::prefix(&entry).end(),
                )
            }
            Wanted::Between(lower, upper) => {
                let part = |value| layout::part(&column.ty, value);
                KeyRange::between(
                    &index.key(),
                    lower.as_ref().map(part),
                    upper.as_ref().map(part),
                    Direction::Ascending,
                )
            }
        };
        let entries = index.scan(tx, &range, Direction::Ascending)?;
        let is_equality = matches!(probe.wanted, Wanted::Equal(_));
        Ok(Search { entries, is_equality, from, records: Vec::new() })
    }

    /// Reads one entry. If none is left, it gives all the matches.
    fn step(&mut self) -> Result<Option<Matches>> {
        let Some(entry) = self.entries.next()? else {
            self.records.sort_unstable();
            return Ok(Some(Matches {
                known: std::mem::take(&mut self.records).into_iter(),
                rest: None,
            }));
        };
        self.records.extend((entry.record >= &self.from[..]).then(|| entry.record.to_vec()));
        Ok(None)
    }
}

impl Matches {
    /// Starts at the header key `from`. Gives nothing if the table should be scanned instead.
    pub(super) fn find(
        tx: &Transaction,
        table: &Entry,
        probes: &[Probe],
        from: &[u8],
    ) -> Result<Option<Matches>> {
        let searches = probes.iter().map(|probe| Search::open(tx, table, probe, from));
        let mut searches = searches.collect::<Result<Vec<_>>>()?;
        let rounds = match &searches[..] {
            [] | [Search { is_equality: true, .. }] => 0,
            all if all.iter().any(|search| search.is_equality) => RACED_ENTRIES,
            _ => MOST_SORTED_MATCHES,
        };
        for _ in 0..rounds {
            for search in &mut searches {
                if let Some(all) = search.step()? {
                    return Ok(Some(all));
                }
            }
        }
        // A damaged key is reported by the reader.
        let reach = |search: &Search| {
            Some(Place::of(&table.definition, search.records.last()?).ok()?.token)
        };
        let sparsest = searches.into_iter().filter(|search| search.is_equality).max_by_key(reach);
        Ok(sparsest.map(|it| Matches { known: it.records.into_iter(), rest: Some(it.entries) }))
    }

    pub(super) fn next(&mut self) -> Result<Option<Vec<u8>>> {
        match (self.known.next(), &mut self.rest) {
            (None, Some(rest)) => Ok(rest.next()?.map(|entry| entry.record.to_vec())),
            (known, _) => Ok(known),
        }
    }
}
