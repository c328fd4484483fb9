//! Line protocol: `measurement,tag=value field=1.5,other="text" 1700000000000000000`.
//!
//! The parser is quick because it seldom meets anything new. The text before the first space is
//! looked up, unparsed, in a table of the series seen so far, and field names are compared with
//! those that the series had last time. Only a miss unescapes, validates and allocates.

mod scalar;
#[cfg(test)]
mod tests;
mod writer;

use std::borrow::Cow;
use std::fmt::{self, Write};

use foldhash::HashMap;
use memchr::{memchr, memchr2};

pub use self::writer::LineWriter;
use crate::batch::{NOW, Row, Shape, check_field_name};
use crate::series_key::measurement_of;
use crate::{Batch, FieldType, FieldValue, Precision, SeriesKey};

pub(crate) const MEASUREMENT_SPECIALS: &[u8] = b", ";
pub(crate) const NAME_SPECIALS: &[u8] = b", =";
const STRING_SPECIALS: &[u8] = b"\"\\";
/// Bad lines past this many are only counted.
pub(crate) const MAX_REPORTED: usize = 10;
const MAX_QUOTED_BYTES: usize = 200;
/// No measurement can have more, and a line is parsed whole.
const MAX_FIELDS: usize = 3 << 18;
/// No key this long is within the limit once it is unescaped.
const MAX_RAW_KEY_BYTES: usize = 1 << 17;
const MANY_SERIES: usize = 200;

type Cause = Cow<'static, str>;
/// Field names as written, escapes and all, with their types.
type RawFields<'a> = Vec<(&'a [u8], FieldType)>;

/// A line that does not parse.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unable to parse '{text}': {cause} (line {line})")]
#[non_exhaustive]
pub struct LineError {
    /// The line's number, from 1.
    pub line: usize,
    /// The start of the line.
    pub text: String,
    /// What is wrong with it.
    pub cause: String,
}

/// What [`parse_lines`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Parsed {
    /// The points of the good lines.
    pub batch: Batch,
    /// The first ten bad lines.
    pub errors: Vec<LineError>,
    /// The number of bad lines.
    pub bad_lines: usize,
}

/// Parses every line of `text`, carrying on after a bad one.
pub fn parse_lines(text: &[u8], precision: Precision) -> Parsed {
    Lines::new(text, precision).parse(usize::MAX)
}

/// The part of a text that is still to be parsed.
#[derive(Clone)]
pub(crate) struct Lines<'a> {
    rest: &'a [u8],
    line: usize,
    precision: Precision,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a [u8], precision: Precision) -> Self {
        Self { rest: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text), line: 1, precision }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Parses lines until the text ends, or they take about `most_bytes` to parse and write.
    pub(crate) fn parse(&mut self, most_bytes: usize) -> Parsed {
        let most_series = (self.rest.len().min(most_bytes / 8) / 64).min(8192);
        let mut parser = Parser { line: self.line, most_series, ..Parser::default() };
        parser.batch.precision = self.precision;
        let (mut errors, mut bad_lines, mut rest) = (Vec::new(), 0, self.rest);
        while let Some(&first) = rest.first() {
            match first {
                b'\n' => (parser.line, rest) = (parser.line + 1, &rest[1..]),
                b' ' | b'\t' | b'\r' => rest = &rest[1..],
                b'#' => rest = split_line(rest).1,
                _ if parser.peak_bytes() + (self.rest.len() - rest.len()) > most_bytes => break,
                _ => {
                    let (line, cells) = (parser.line, parser.batch.cells.len());
                    let start = rest;
                    if let Err(cause) = parser.point(&mut rest) {
                        parser.batch.cells.truncate(cells);
                        rest = split_line(rest).1;
                        bad_lines += 1;
                        if errors.len() < MAX_REPORTED {
                            let quoted = split_line(&start[..start.len().min(MAX_QUOTED_BYTES)]).0;
                            let text = String::from_utf8_lossy(quoted).trim_end().to_owned();
                            errors.push(LineError { line, text, cause: cause.into_owned() });
                        }
                    }
                }
            }
        }
        (self.rest, self.line) = (rest, parser.line);
        Parsed { batch: parser.batch, errors, bad_lines }
    }
}

/// Parses one field's value, such as `5i` or `"text"`.
pub fn parse_field_value(text: &str) -> Option<FieldValue> {
    let mut rest = text.as_bytes();
    let value = if text.starts_with('"') {
        unescape(scalar::quoted(&mut rest).ok()?, STRING_SPECIALS).ok()?.as_ref().into()
    } else {
        match scalar::bare(&mut rest).ok()? {
            (FieldType::Float, bits) => f64::from_bits(bits).into(),
            (FieldType::Integer, bits) => (bits as i64).into(),
            (FieldType::Unsigned, bits) => bits.into(),
            (_, bits) => (bits != 0).into(),
        }
    };
    rest.is_empty().then_some(value)
}

/// Whether `line` stops inside a quoted string, so that its point goes on in the next line.
/// `inside` is the answer for the line before. For readers that cut a stream into batches.
pub fn ends_inside_string(line: &[u8], mut inside: bool) -> bool {
    let mut rest = line;
    if !inside {
        rest = line.trim_ascii_start();
        if rest.starts_with(b"#") || memchr(b'"', rest).is_none() {
            return false;
        }
        rest = &rest[unescaped_position(rest, b" ")..];
    }
    let mut previous = 0;
    let mut bytes = rest.iter();
    while let Some(&byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => inside = !inside && previous == b'=',
            _ => {}
        }
        previous = byte;
    }
    inside
}

#[derive(Default)]
struct Parser<'a> {
    batch: Batch,
    line: usize,
    series: HashMap<&'a [u8], usize>,
    /// For each series, its latest entry of `spellings`.
    latest: Vec<Option<usize>>,
    /// Each way in which a shape has been written, with the shape's number.
    spellings: Vec<(RawFields<'a>, usize)>,
    spelling_numbers: HashMap<(String, RawFields<'a>), usize>,
    previous_spelling: Option<usize>,
    fields: RawFields<'a>,
    /// How many fields all of `spellings` have.
    spelt_fields: usize,
    /// A guess at how many series the text may have.
    most_series: usize,
    scratch: Vec<u8>,
}

impl<'a> Parser<'a> {
    /// About what its batch takes beside its text, counting the copies that parsing and staging make.
    fn peak_bytes(&self) -> usize {
        const PER_NAME: usize = 256;
        let Batch { rows, cells, strings, series, .. } = &self.batch;
        let names = series.len() + self.spellings.len() + self.spelt_fields;
        3 * size_of_val(&rows[..])
            + size_of_val(&cells[..])
            + 3 * size_of_val(&strings[..])
            + names * PER_NAME
    }

    /// Reads one point, leaving `rest` at the end of its line or, on an error, within that line.
    fn point(&mut self, rest: &mut &'a [u8]) -> Result<(), Cause> {
        let line = self.line;
        let raw_key = take(rest, key_length(rest));
        skip_spaces(rest);
        let series = match self.series.get(raw_key) {
            Some(&series) => series,
            None => self.new_series(raw_key)?,
        };
        if at_line_end(rest) {
            return Err("missing fields".into());
        }
        let first_cell = self.batch.cells.len();
        let expected = self.latest[series].or(self.previous_spelling);
        let as_expected = self.field_list(rest, expected)?;
        skip_spaces(rest);
        let time = match at_line_end(rest) {
            true => NOW,
            false => scalar::timestamp(rest, self.batch.precision)?,
        };
        skip_spaces(rest);
        if !at_line_end(rest) {
            return Err("bad timestamp".into());
        }
        let measurement = || measurement_of(self.batch.series.name(series));
        let spelling = match expected {
            Some(known) if as_expected && self.latest[series].is_some() => known,
            Some(known)
                if as_expected
                    && self.batch.shapes[self.spellings[known].1].measurement == measurement() =>
            {
                known
            }
            _ => self.number_spelling(measurement().to_owned())?,
        };
        (self.latest[series], self.previous_spelling) = (Some(spelling), Some(spelling));
        let shape = self.spellings[spelling].1;
        self.batch.rows.push(Row { series, shape, time, first_cell, line });
        Ok(())
    }

    /// Reads the fields into `self.fields` and the batch's cells. True if they are as `expected`.
    fn field_list(&mut self, rest: &mut &'a [u8], expected: Option<usize>) -> Result<bool, Cause> {
        let expected = expected.map_or(&[][..], |spelling| &self.spellings[spelling].0);
        let mut as_expected = true;
        self.fields.clear();
        loop {
            let guess = expected
                .get(self.fields.len())
                .filter(|(name, _)| rest.get(name.len()) == Some(&b'=') && rest.starts_with(name));
            let length = guess.map_or_else(|| unescaped_position(rest, b"=, \n"), |it| it.0.len());
            let name = take(rest, length);
            *rest = rest.strip_prefix(b"=").ok_or("invalid field format")?;
            let (field_type, cell) = if rest.first() == Some(&b'"') {
                let raw = scalar::quoted(rest)?;
                self.line += memchr::memchr_iter(b'\n', raw).count();
                let text = unescape(raw, STRING_SPECIALS)?;
                (FieldType::String, self.batch.string_cell(text.into()))
            } else {
                scalar::bare(rest)?
            };
            // InfluxDB drops a field called `time` and keeps the others.
            if name != b"time" {
                as_expected &= guess.is_some_and(|guess| guess.1 == field_type);
                self.fields.push((name, field_type));
                self.batch.cells.push(cell);
            }
            match rest.first() {
                Some(b',') if self.fields.len() == MAX_FIELDS => {
                    return Err("too many fields".into());
                }
                Some(b',') => *rest = &rest[1..],
                None | Some(b' ' | b'\r' | b'\n') => break,
                Some(_) => return Err("invalid field format".into()),
            }
        }
        if self.fields.is_empty() {
            check_field_name("time")?;
        }
        Ok(as_expected && self.fields.len() == expected.len())
    }

    fn new_series(&mut self, raw_key: &'a [u8]) -> Result<usize, Cause> {
        // A text with this many series tends to have one on each line, and growing a map hashes its keys again.
        if self.series.len() == MANY_SERIES {
            self.series.reserve(self.most_series);
            self.batch.series.reserve(self.most_series);
        }
        let series = match SeriesKey::plain_text(raw_key, &mut self.scratch) {
            Some(key) => self.batch.series.number(key),
            None => self.batch.series.number(series_key(raw_key)?.as_str()),
        };
        self.series.insert(raw_key, series);
        self.latest.resize(self.batch.series.len(), None);
        Ok(series)
    }

    fn number_spelling(&mut self, measurement: String) -> Result<usize, Cause> {
        let spelling = (measurement, self.fields.clone());
        if let Some(&known) = self.spelling_numbers.get(&spelling) {
            return Ok(known);
        }
        let mut fields = Vec::with_capacity(self.fields.len());
        for &(raw, field_type) in &self.fields {
            let name = unescape(raw, b", =\"")?;
            check_field_name(&name)?;
            fields.push((name.into_owned(), field_type));
        }
        let shape = self.batch.number_shape(Shape { measurement: spelling.0.clone(), fields });
        self.spelt_fields += self.fields.len();
        self.spellings.push((self.fields.clone(), shape));
        self.spelling_numbers.insert(spelling, self.spellings.len() - 1);
        Ok(self.spellings.len() - 1)
    }
}

fn series_key(raw_key: &[u8]) -> Result<SeriesKey, Cause> {
    if raw_key.len() > MAX_RAW_KEY_BYTES {
        return Err("max key length exceeded".into());
    }
    let mut rest = raw_key;
    let length = unescaped_position(rest, b",");
    let measurement = unescape(take(&mut rest, length), MEASUREMENT_SPECIALS)?;
    let mut tags = Vec::new();
    while let Some(tag) = rest.strip_prefix(b",") {
        let (key, after) = tag.split_at(unescaped_position(tag, b"=,"));
        let after = after.strip_prefix(b"=").unwrap_or(after);
        let value;
        (value, rest) = after.split_at(unescaped_position(after, b"=,"));
        tags.push((unescape(key, NAME_SPECIALS)?, unescape(value, NAME_SPECIALS)?));
    }
    if !rest.is_empty() {
        return Err("invalid tag format".into());
    }
    Ok(SeriesKey::new(&measurement, &mut tags)?)
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(length);
    taken
}

fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(memchr(b'\n', text).unwrap_or(text.len()))
}

fn skip_spaces(rest: &mut &[u8]) {
    while let [b' ' | b'\t' | b'\r', after @ ..] = rest {
        *rest = after;
    }
}

fn at_line_end(rest: &[u8]) -> bool {
    matches!(rest.first(), None | Some(b'\n'))
}

/// The length of the measurement and tags at the start of `text`.
fn key_length(text: &[u8]) -> usize {
    let mut from = 0;
    while let Some(found) = memchr2(b' ', b'\n', &text[from..]).map(|at| from + at) {
        if text[found] == b'\n' || !text[..found].ends_with(b"\\") {
            return found;
        }
        from = found + 1;
    }
    text.len()
}

/// Where the first of `stops` is that no backslash protects, or the length of `text`.
fn unescaped_position(text: &[u8], stops: &[u8]) -> usize {
    let mut previous = 0;
    let is_stop = |&byte: &u8| {
        let escaped = std::mem::replace(&mut previous, byte) == b'\\' && byte != b'\n';
        !escaped && stops.contains(&byte)
    };
    text.iter().position(is_stop).unwrap_or(text.len())
}

/// Removes the backslash before each of `specials`. Any other backslash stands for itself.
fn unescape<'a>(raw: &'a [u8], specials: &[u8]) -> Result<Cow<'a, str>, Cause> {
    let text = str::from_utf8(raw).map_err(|_| "invalid UTF-8")?;
    if !raw.contains(&b'\\') {
        return Ok(text.into());
    }
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|&next| character == '\\' && is_one_of(next, specials));
        plain.push(escaped.unwrap_or(character));
    }
    Ok(plain.into())
}

pub(crate) fn escape(out: &mut impl Write, text: &str, specials: &[u8]) -> fmt::Result {
    for character in text.chars() {
        if is_one_of(character, specials) {
            out.write_char('\\')?;
        }
        out.write_char(character)?;
    }
    Ok(())
}

fn is_one_of(character: char, specials: &[u8]) -> bool {
    u8::try_from(character).is_ok_and(|byte| specials.contains(&byte))
}
