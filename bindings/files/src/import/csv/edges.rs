//! Refuses a first or last row that a person would not take for data: units, or a total.
//!
//! Stored, units would turn a column of numbers into text, and a total would be counted twice. But either
//! may be a true row, so only a flag can settle it.

use anyhow::anyhow;

use super::survey::Evidence;
use super::{Cell, CsvOptions, spelling};
use crate::import::batches::Stop;
use crate::text::excerpt;

const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

type Line = (u64, Vec<Option<Cell>>);

/// The first row, and the last one after it.
#[derive(Default)]
pub(super) struct Edges {
    first: Option<Line>,
    last: Option<Line>,
}

impl Edges {
    pub(super) fn add(&mut self, line: u64, cells: Vec<Option<Cell>>) {
        let edge = if self.first.is_none() { &mut self.first } else { &mut self.last };
        *edge = Some((line, cells));
    }

    pub(super) fn check(&self, columns: &[Evidence], options: &CsvOptions) -> Result<(), Stop> {
        let is_unsettled = |(line, _): &&Line| !options.kept_lines.contains(line);
        let doubt = |line: u64, doubt: String, other_flags: &str| Stop {
            position: line,
            cause: anyhow!("{doubt}; give --skip-line {line} or --keep-line {line}{other_flags}"),
            stored: 0,
        };
        if let Some((line, cells)) = self.first.as_ref().filter(is_unsettled)
            && let Some(word) = unit_among(cells, columns)
        {
            let word = excerpt(word);
            return Err(doubt(
                *line,
                format!("{word} stands above numbers or dates, so the row may hold units"),
                &format!(
                    ", or --header-line {line} if it is the header, or --null if it is no value"
                ),
            ));
        }
        match self.last.as_ref().filter(is_unsettled) {
            Some((line, cells)) if is_total(cells) => {
                Err(doubt(*line, "the last row looks like a total".into(), ""))
            }
            _ => Ok(()),
        }
    }
}

fn texts(cells: &[Option<Cell>]) -> impl Iterator<Item = &str> {
    cells.iter().flatten().map(|cell| cell.text.trim()).filter(|text| !text.is_empty())
}

fn is_value(text: &str) -> bool {
    text.parse::<f64>().is_ok() || spelling::is_no_name(text)
}

/// In a row of words alone, one that is the only word of its column.
fn unit_among<'a>(cells: &'a [Option<Cell>], columns: &[Evidence]) -> Option<&'a str> {
    let mut lone_words = cells.iter().zip(columns).filter(|it| it.1.has_one_word_among_values());
    let word = lone_words.find_map(|(cell, _)| cell.as_ref())?;
    (!texts(cells).any(is_value)).then_some(word.text.trim())
}

fn is_total(cells: &[Option<Cell>]) -> bool {
    let mut texts = texts(cells);
    let label = texts.next().unwrap_or_default().trim_end_matches(':');
    TOTALS.iter().any(|total| label.eq_ignore_ascii_case(total))
        && texts.any(|text| text.contains(|it: char| it.is_ascii_digit()))
}
