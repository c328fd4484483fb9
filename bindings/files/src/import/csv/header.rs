//! Finds the separator and the header, which may lie under a title.
//!
//! Where all the columns are known, the header is the early row that names the most of them. Otherwise
//! the separator is the one that gives the most rows of one width, and the header is the first row that wide.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};

use super::guards::Guards;
use super::records::{self, Record};
use super::{Column, CsvOptions, Kind, spelling};
use crate::console::{Console, note};
use crate::import::input::utf8;
use crate::text::{counted, excerpt};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How much is looked at.
const HEAD_BYTES: u64 = 1 << 20;
const HEAD_ROWS: usize = 100;

/// The columns that the target has, and their kinds if those are fixed.
pub(in crate::import) enum Known {
    /// It takes no others.
    All(Vec<(String, Option<Kind>)>),
    Some(Vec<(String, Option<Kind>)>),
}

/// A name in lower case, with an underscore for whatever parts its words.
pub(crate) fn plain_name(name: &str) -> String {
    let lower = name.trim().to_lowercase();
    let words: Vec<_> = lower
        .split(|it: char| !it.is_alphanumeric() && it != '_')
        .filter(|it| !it.is_empty())
        .collect();
    if words.is_empty() { lower } else { words.join("_") }
}

/// The known columns by their exact names, and by their plain ones.
struct Names<'a>([HashMap<String, &'a (String, Option<Kind>)>; 2]);

impl<'a> Names<'a> {
    fn new(known: &'a [(String, Option<Kind>)]) -> Self {
        Self(
            [str::to_owned, plain_name]
                .map(|spelt| known.iter().map(|it| (spelt(&it.0), it)).collect()),
        )
    }

    fn find(&self, cell: &str) -> Option<&'a (String, Option<Kind>)> {
        self.0[0].get(cell).or_else(|| self.0[1].get(&plain_name(cell))).copied()
    }
}

/// What lies under one cell of the header.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Used,
    Skipped,
    /// A blank cell, such as a trailing separator leaves. Those under it must be blank too.
    Unnamed,
}

pub(super) struct Header {
    pub(super) separator: u8,
    pub(super) line: u64,
    pub(super) record: Record,
    /// Where the header has a space after each separator, that space is no part of any cell.
    pub(super) is_padded: bool,
    slots: Vec<Slot>,
}

/// The first rows that are not blank, with their lines, as one separator splits them.
struct Head {
    separator: u8,
    rows: Vec<(u64, Record)>,
}

impl Header {
    pub(super) fn find(
        text: impl Read,
        known: &Known,
        options: &CsvOptions,
        is_raw: bool,
        guards: &Guards,
        console: &dyn Console,
    ) -> Result<(Self, Vec<Column>)> {
        let mut start = Vec::new();
        text.take(HEAD_BYTES).read_to_end(&mut start)?;
        ensure!(!start.trim_ascii().is_empty(), "the file is empty");
        let line = options.header_line.or(is_raw.then_some(1));
        let separators =
            options.separator.or(is_raw.then_some(b',')).map_or(SEPARATORS.to_vec(), |it| vec![it]);
        let is_wanted = |at: u64| at >= line.unwrap_or(1) && !options.skipped_lines.contains(&at);
        let heads: Vec<_> =
            separators.into_iter().map(|it| Head::new(&start, it, is_wanted)).collect();

        let (Known::All(columns) | Known::Some(columns)) = known;
        let names = Names::new(columns);
        let (head, row) = if let Known::All(_) = known {
            naming_most(&heads, &names, line.is_some()).with_context(|| {
                format!(
                    "none of the first {HEAD_ROWS} rows is a header that names the columns: {}",
                    list(columns)
                )
            })?
        } else {
            let head = most_regular(&heads)?;
            let row = if line.is_some() { 0 } else { head.first_full_row()? };
            if line.is_none() {
                head.doubt_lone_name(row, &names, console)?;
            }
            (head, row)
        };
        let (line, record @ Record { cells, .. }) =
            head.rows.get(row).context("no header is there; see --header-line")?;
        if row > 0 {
            note!(
                console,
                "took line {line} for the header, and passed over the {} above it",
                counted(row as u64, "row")
            );
        }
        let is_padded =
            !is_raw && cells.len() > 1 && cells.iter().skip(1).all(|cell| cell.starts_with(b" "));
        let mut header = Self {
            separator: head.separator,
            line: *line,
            record: record.clone(),
            is_padded,
            slots: Vec::new(),
        };

        let used =
            header.name_columns(known, &names, options.skip_unknown_columns, is_raw, guards)?;
        Ok((header, used))
    }

    fn name_columns(
        &mut self,
        known: &Known,
        names: &Names,
        skips_unknown: bool,
        is_raw: bool,
        guards: &Guards,
    ) -> Result<Vec<Column>> {
        let spelling = |cell| utf8(cell).map(|text| guards.remove(text).unwrap_or(text));
        let spellings: Vec<&str> = self.record.cells.iter().map(spelling).collect::<Result<_>>()?;
        let exact: HashSet<&str> = spellings.iter().copied().collect();
        let (mut used, mut taken) = (Vec::new(), HashSet::new());
        for spelling in spellings {
            let found = names
                .find(spelling)
                .filter(|(name, _)| name == spelling || !exact.contains(&**name));
            let column = match (found, known) {
                (Some(found), _) => Some(found.clone()),
                _ if spelling.trim().is_empty() => None,
                (_, Known::Some(_)) => {
                    Some((if is_raw { spelling } else { spelling.trim() }.to_owned(), None))
                }
                _ if skips_unknown => None,
                (_, Known::All(columns)) => bail!(
                    "the header names {spelling:?}, but the table's columns are: {}; --skip-unknown-columns leaves it out",
                    list(columns)
                ),
            };
            self.slots.push(match column {
                Some((name, kind)) => {
                    ensure!(taken.insert(name.clone()), "the header names {spelling:?} twice");
                    used.push(Column { name, kind, spelling: Default::default() });
                    Slot::Used
                }
                None if skips_unknown => Slot::Skipped,
                None => Slot::Unnamed,
            });
        }
        Ok(used)
    }

    /// Where each used column is in `record`, if that has the header's shape.
    pub(super) fn places_in(&self, record: &Record) -> Result<impl Iterator<Item = usize>> {
        let expected =
            self.slots.iter().rposition(|it| *it == Slot::Used).map_or(0, |last| last + 1);
        let found = record.cells.len();
        ensure!(
            found >= expected,
            "the row has {found} of the header's {expected} fields; if it is no data, see --skip-line"
        );
        for (at, cell) in record.cells.iter().enumerate() {
            ensure!(
                cell.trim_ascii().is_empty()
                    || self.slots.get(at).is_some_and(|it| *it != Slot::Unnamed),
                "field {} holds {:?}, but has no name in the header on line {}; see {}",
                at + 1,
                excerpt(&String::from_utf8_lossy(cell)),
                self.line,
                if at < self.slots.len() {
                    "--header-line and --skip-unknown-columns"
                } else {
                    "--header-line and --separator"
                }
            );
        }
        Ok((0..expected).filter(|&at| self.slots[at] == Slot::Used))
    }
}

fn list(columns: &[(String, Option<Kind>)]) -> String {
    columns.iter().map(|it| it.0.as_str()).collect::<Vec<_>>().join(", ")
}

fn texts(record: &Record) -> impl Iterator<Item = &str> {
    record.cells.iter().filter_map(|cell| str::from_utf8(cell).ok())
}

fn naming_most<'a>(heads: &'a [Head], names: &Names, is_first: bool) -> Option<(&'a Head, usize)> {
    let rows = |head: &'a Head| {
        (0..head.rows.len()).take(if is_first { 1 } else { HEAD_ROWS }).map(move |row| (head, row))
    };
    let named = |(head, row): &(&Head, usize)| {
        texts(&head.rows[*row].1).filter_map(|cell| names.find(cell)).count()
    };
    let best = heads.iter().flat_map(rows).min_by_key(|it| std::cmp::Reverse(named(it)));
    best.filter(|it| named(it) > 0)
}

fn most_regular(heads: &[Head]) -> Result<&Head> {
    let most = heads.iter().map(Head::regularity).max().unwrap_or_default();
    let mut best = heads.iter().filter(|head| head.regularity() == most);
    match (best.next(), best.next()) {
        (Some(one), Some(other)) if most.0 > 0 => bail!(
            "the cells may be separated by {:?} or by {:?}; give --separator",
            char::from(one.separator),
            char::from(other.separator)
        ),
        (first, _) => first.context("the file is empty"),
    }
}

/// The most frequent of `numbers` and its frequency. The larger wins a tie.
fn commonest(numbers: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    numbers.for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().max_by_key(|it| it.1).unwrap_or_default()
}

impl Head {
    fn new(start: &[u8], separator: u8, is_wanted: impl Fn(u64) -> bool) -> Self {
        let rows =
            records::read(start, separator).filter_map(|it| Some((it.position, it.content.ok()?)));
        let rows = rows.filter(|(line, record)| is_wanted(*line) && !record.is_blank());
        Self { separator, rows: rows.take(HEAD_ROWS).collect() }
    }

    /// How many rows have the usual width, and that width; nothing unless most rows are split at all.
    fn regularity(&self) -> (usize, usize) {
        let widths = || self.rows.iter().map(|it| it.1.cells.len());
        let (width, count) = commonest(widths().filter(|&it| it > 1));
        let below_title = widths().skip_while(|&it| it != width).count();
        if count * 2 > below_title && (count > 1 || self.rows.len() == 1) {
            (count, width)
        } else {
            (0, 0)
        }
    }

    fn is_before_gap(&self, row: usize) -> bool {
        self.rows.get(row + 1).is_some_and(|next| next.0 > self.rows[row].0 + 1)
    }

    /// Above one column of words, a title has the same shape as the header. A phrase that stands apart
    /// is refused, and any other choice is said aloud.
    fn doubt_lone_name(&self, row: usize, names: &Names, console: &dyn Console) -> Result<()> {
        let Some([(line, first), (next_line, next)]) = self.rows.get(row..row + 2) else {
            return Ok(());
        };
        let name = texts(first).next().unwrap_or_default().trim();
        let is_above_value = texts(next).any(|cell| spelling::is_no_name(cell.trim()));
        if first.extent() > 1 || is_above_value || names.find(name).is_some() {
            return Ok(());
        }
        let stands_apart = self.is_before_gap(row) && !self.is_before_gap(row + 1);
        let shown = excerpt(name);
        ensure!(
            !(stands_apart && name.contains(' ')),
            "{shown:?} may be a title or the name of the only column; give --header-line {next_line} or {line}"
        );
        note!(
            console,
            "took {shown:?} for the name of the only column; if it is a title, see --header-line"
        );
        Ok(())
    }

    fn first_full_row(&self) -> Result<usize> {
        let extents = || self.rows.iter().map(|it| it.1.extent());
        let least = if self.regularity().0 > 0 { extents().max().unwrap_or(0).min(2) } else { 0 };
        let full = commonest(extents()).0.max(least);
        let value_in = |row: usize| {
            texts(&self.rows.get(row)?.1).find(|cell| spelling::is_no_name(cell.trim()))
        };
        let is_prose = |row: usize| {
            self.rows.get(row).is_some_and(|it| texts(&it.1).any(|cell| cell.starts_with(' ')))
        };
        // A title may have as many cells as the header, but then stands apart from it, or is a sentence.
        let is_title = |row: usize| {
            let stands_apart = (self.is_before_gap(row) && !self.is_before_gap(row + 1)
                || is_prose(row) && !is_prose(row + 1))
                && value_in(row + 1).is_none()
                && self.rows.get(row + 1).is_some_and(|next| next.1.extent() >= full)
                && row + 2 < self.rows.len()
                && (row + 2..self.rows.len()).all(|below| value_in(below).is_some());
            let is_comment = self.rows[row].1.cells[0].starts_with(b"# ")
                && self.rows[row].1.cells.len() != self.regularity().1;
            is_comment || stands_apart
        };
        let row = (0..self.rows.len())
            .find(|&row| self.rows[row].1.extent() >= full && !is_title(row))
            .unwrap_or(0);
        match value_in(row) {
            Some(value) => bail!(
                "line {} holds {value}, so it looks like data; the file needs a header, and --header-line says where that is",
                self.rows[row].0
            ),
            None => Ok(row),
        }
    }
}
