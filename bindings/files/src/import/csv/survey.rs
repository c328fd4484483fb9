//! Settles what each column holds, and how it is spelt, from all of its values.
//!
//! `03/04/2024` and `1,234` each have two readings. What settles them is a value in the same column that
//! has only one, such as `25/04/2024` or `1,5`; or else a flag; or else the other columns, if they agree.

use anyhow::{Result, anyhow};

use super::spelling::{DateOrder, DecimalMark, Spelling, moment, number};
use super::{Cell, Column, CsvOptions, Kind};
use crate::console::{Console, note};
use crate::import::batches::Stop;
use crate::text::{excerpt, visible};

const ORDERS: [DateOrder; 2] = [DateOrder::Dmy, DateOrder::Mdy];
const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
/// A column with this many more words than numbers and dates is text, whatever follows.
const ENOUGH_WORDS: u64 = 100;

/// The first value of some sort, and its line.
#[derive(Default)]
struct Example(Option<(u64, String)>);

impl Example {
    fn note_if(&mut self, is_such: bool, line: u64, text: &str) {
        if is_such && self.0.is_none() {
            self.0 = Some((line, excerpt(text)));
        }
    }

    fn is_found(&self) -> bool {
        self.0.is_some()
    }

    /// Fails if there is such a value.
    fn refuse(&self, column: &str, problem: &str) -> Result<(), Stop> {
        let Some((position, text)) = &self.0 else { return Ok(()) };
        Err(Stop { position: *position, cause: anyhow!("{column}: {text} {problem}"), stored: 0 })
    }

    fn warn(&self, console: &dyn Console, column: &str, problem: &str) {
        if let Some((line, text)) = &self.0 {
            note!(
                console,
                "warning: {}",
                visible(&format!("line {line}: {column}: {text} {problem}"))
            );
        }
    }
}

/// How the values of a column fare under two readings.
#[derive(Default)]
struct Readings {
    count: u64,
    only: [Example; 2],
    differing: Example,
}

impl Readings {
    fn add<T: PartialEq>(&mut self, readings: &[Option<T>; 2], line: u64, text: &str) {
        let [one, other] = readings;
        self.count += u64::from(one.is_some() || other.is_some());
        self.only[0].note_if(one.is_some() && other.is_none(), line, text);
        self.only[1].note_if(one.is_none() && other.is_some(), line, text);
        self.differing.note_if(one.is_some() && other.is_some() && one != other, line, text);
    }

    fn evident(&self) -> Option<usize> {
        self.only.iter().position(Example::is_found)
    }

    /// The later of two values that no one reading fits.
    fn conflict(&self) -> Option<&Example> {
        self.only.iter().max_by_key(|it| &it.0).filter(|_| self.only.iter().all(Example::is_found))
    }
}

#[derive(Default)]
pub(super) struct Evidence {
    given: Option<Kind>,
    count: u64,
    booleans: u64,
    numbers: Readings,
    dates: Readings,
    words: u64,
    word: Example,
    has_code: bool,
    /// Such as `12E3`, which is a code unless it is among other floats.
    has_bare_exponent: bool,
    has_long_integer: bool,
    /// Under each of [`MARKS`].
    has_fraction: [bool; 2],
    has_time: bool,
    short_year: Example,
}

impl Evidence {
    pub(super) fn new(given: Option<Kind>) -> Self {
        Self { given, ..Self::default() }
    }

    pub(super) fn add(&mut self, cell: &Cell, line: u64) {
        let is_text = self.given.is_none() && self.words > self.count - self.words + ENOUGH_WORDS;
        if is_text || matches!(self.given, Some(Kind::Text | Kind::Json)) {
            return;
        }
        let text = cell.text.trim();
        if text.is_empty() && !cell.is_marked_text {
            return;
        }
        self.count += 1;
        self.has_code |= cell.is_marked_text;
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            self.booleans += 1;
        } else if !self.add_number(text, line) && !self.add_date(text, line) {
            self.words += 1;
            self.word.note_if(true, line, text);
        }
    }

    fn add_number(&mut self, text: &str, line: u64) -> bool {
        let readings = MARKS.map(|mark| number(text, mark));
        self.numbers.add(&readings, line, text);
        for (plain, has_fraction) in readings.iter().zip(&mut self.has_fraction) {
            *has_fraction |= plain.as_ref().is_some_and(|it| {
                it.contains('.') || it.contains(['e', 'E']) && it[1..].contains(['-', '+'])
            });
        }
        let Some(plain) = readings.iter().flatten().next() else { return false };
        let digits = plain.trim_start_matches('-');
        let is_integer = digits.bytes().all(|it| it.is_ascii_digit());
        let has_leading_zero = digits
            .strip_prefix('0')
            .is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        let is_telephone = is_integer && text.starts_with('+') && digits.len() > 7;
        let is_address = is_integer && text.matches('.').count() == 3;
        let is_too_large = if is_integer {
            plain.parse::<i64>().is_err()
        } else {
            plain.parse().is_ok_and(f64::is_infinite)
        };
        self.has_code |= has_leading_zero || is_telephone || is_address || is_too_large;
        self.has_bare_exponent |= !is_integer && !digits.contains(['.', '-', '+']);
        self.has_long_integer |=
            plain.parse().is_ok_and(|it: i64| it.unsigned_abs() > 1 << f64::MANTISSA_DIGITS);
        true
    }

    fn add_date(&mut self, text: &str, line: u64) -> bool {
        let readings = ORDERS.map(|order| moment(text, order, 2000));
        self.dates.add(&readings, line, text);
        let Some(moment) = readings.iter().flatten().next() else { return false };
        self.has_time |= moment.has_time;
        self.short_year.note_if(moment.lacks_century, line, text);
        true
    }

    /// Whether one word is all that keeps several numbers or dates from giving the column its kind.
    pub(super) fn has_one_word_among_values(&self) -> bool {
        let values = self.numbers.count.max(self.dates.count);
        self.given.is_none() && !self.has_code && self.words == 1 && values > 1
    }

    /// Its kind, with [`Kind::Float`] for any numbers, since the decimal mark is not known yet.
    fn family(&self) -> Kind {
        let is_all =
            |readings: &Readings| readings.count == self.count && readings.conflict().is_none();
        match self.given {
            Some(kind) => kind,
            None if self.count == 0 || self.has_code => Kind::Text,
            None if self.booleans == self.count => Kind::Boolean,
            None if is_all(&self.numbers) => Kind::Float,
            None if is_all(&self.dates) && self.has_time => Kind::Timestamp,
            None if is_all(&self.dates) => Kind::Date,
            None => Kind::Text,
        }
    }

    fn as_numbers(&self) -> Option<&Readings> {
        matches!(self.family(), Kind::Integer | Kind::Float).then_some(&self.numbers)
    }

    fn as_dates(&self) -> Option<&Readings> {
        matches!(self.family(), Kind::Date | Kind::Timestamp).then_some(&self.dates)
    }

    fn settle_numbers(
        &self,
        column: &mut Column,
        elsewhere: Option<usize>,
        separator: u8,
    ) -> Result<(), Stop> {
        let Readings { differing, .. } = &self.numbers;
        self.numbers.conflict().map_or(Ok(()), |it| {
            it.refuse(&column.name, "has another decimal mark than the rows above")
        })?;
        let reading = self.numbers.evident().or(elsewhere);
        if reading.is_none() && self.given != Some(Kind::Integer) {
            // Nearly every program writes a decimal point, but not those that separate with semicolons.
            if self.has_fraction[1] {
                differing.refuse(&column.name, "may have a comma for thousands or for decimals; give --decimal-mark point or comma")?;
            } else if separator == b';' {
                differing.refuse(&column.name, "may have a point for thousands or for decimals; give --decimal-mark point or comma")?;
            }
        }
        let reading = reading.unwrap_or_default();
        column.spelling.mark = MARKS[reading];
        column.kind = self.given.or(Some(match self.has_fraction[reading] {
            true if !self.has_long_integer => Kind::Float,
            false if !self.has_bare_exponent => Kind::Integer,
            _ => Kind::Text,
        }));
        Ok(())
    }

    fn settle_dates(
        &self,
        column: &mut Column,
        elsewhere: Option<usize>,
        century: Option<i16>,
    ) -> Result<(), Stop> {
        let name = &column.name;
        let or_text =
            if self.given.is_none() { format!(", or --type '{name}=text'") } else { String::new() };
        self.dates.conflict().map_or(Ok(()), |it| {
            it.refuse(name, "has its day and month in another order than the rows above")
        })?;
        if century.is_none() {
            self.short_year.refuse(
                name,
                &format!("does not say its century; give --century 2000 or 1900{or_text}"),
            )?;
        }
        let reading = self.dates.evident().or(elsewhere);
        if reading.is_none() {
            let problem = format!(
                "may have the day or the month first; give --date-order dmy or mdy{or_text}"
            );
            self.dates.differing.refuse(name, &problem)?;
        }
        let order = ORDERS[reading.unwrap_or_default()];
        column.spelling =
            Spelling { order, century: century.unwrap_or_default(), ..column.spelling };
        Ok(())
    }

    /// Says why a column that is mostly numbers or dates is text.
    fn explain_text(&self, console: &dyn Console, name: &str) {
        let mostly = [&self.numbers, &self.dates].into_iter().find(|it| it.count * 2 >= self.count);
        match mostly.filter(|_| !self.has_code).map(Readings::conflict) {
            Some(Some(conflict)) => conflict.warn(
                console,
                name,
                "is spelt unlike the rows above, so the column is text; see --type",
            ),
            Some(None) => self.word.warn(
                console,
                name,
                "makes the column text; if it stands for no value, give it to --null",
            ),
            None => {}
        }
    }
}

/// The reading that all the columns which show one agree on.
fn agreed<'a>(columns: impl Iterator<Item = &'a Readings>) -> Option<usize> {
    let mut shown = columns.filter_map(Readings::evident);
    shown.next().filter(|first| shown.all(|it| it == *first))
}

pub(super) fn conclude(
    evidence: &[Evidence],
    columns: &mut [Column],
    options: &CsvOptions,
    separator: u8,
    console: &dyn Console,
) -> Result<()> {
    let mark = MARKS.iter().position(|it| Some(*it) == options.decimal_mark);
    let mark = mark.or_else(|| agreed(evidence.iter().filter_map(Evidence::as_numbers)));
    let order = ORDERS.iter().position(|it| Some(*it) == options.date_order);
    let order = order.or_else(|| agreed(evidence.iter().filter_map(Evidence::as_dates)));
    for (evidence, column) in evidence.iter().zip(columns) {
        column.kind = Some(evidence.family());
        match evidence.family() {
            Kind::Integer | Kind::Float => evidence.settle_numbers(column, mark, separator)?,
            Kind::Date | Kind::Timestamp => {
                evidence.settle_dates(column, order, options.century)?
            }
            Kind::Text => evidence.explain_text(console, &column.name),
            Kind::Boolean | Kind::Json => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;

    struct Deaf;

    impl Console for Deaf {
        fn note(&self, _: &str) {}
    }

    /// The kind of a column, and its first value spelt plainly.
    fn read(given: Option<Kind>, values: &[&str]) -> Result<(Kind, String)> {
        let mut evidence = Evidence::new(given);
        values
            .iter()
            .for_each(|&text| evidence.add(&Cell { text: text.into(), is_marked_text: false }, 2));
        let mut columns = [Column { name: "c".into(), kind: given, spelling: Spelling::default() }];
        conclude(&[evidence], &mut columns, &CsvOptions::default(), b',', &Deaf)?;
        let [column] = columns;
        Ok((
            column.kind(),
            column.spelling.plain(column.kind(), values[0])?.unwrap_or(values[0].into()),
        ))
    }

    #[test]
    fn a_column_with_one_reading_gets_it() {
        let cases: &[(&[&str], Kind, &str)] = &[
            (&["2024/3/4"], Date, "2024-03-04"),
            (&["4-Mar-2024"], Date, "2024-03-04"),
            (&["Monday, March 4th, 2024"], Date, "2024-03-04"),
            (&["04.03.2024", "25.03.2024"], Date, "2024-03-04"),
            (&["3/4/2024 12:00 AM", "3/25/2024"], Timestamp, "2024-03-04T00:00:00Z"),
            (&["3/3/2024 1:05:09 pm"], Timestamp, "2024-03-03T13:05:09Z"),
            (&["2024-03-04T05:06:07.8+01:00"], Timestamp, "2024-03-04T04:06:07.8Z"),
            (&["Mon, 04 Mar 2024 05:06:07 -0100"], Timestamp, "2024-03-04T06:06:07Z"),
            (&["2024-03-04 05:06:07 UTC"], Timestamp, "2024-03-04T05:06:07Z"),
            (&["-1,234,567"], Integer, "-1234567"),
            (&["12,34,567"], Integer, "1234567"),
            (&["1.234"], Float, "1.234"),
            (&["0,125"], Float, "0.125"),
            (&["1,234", "2,5"], Float, "1.234"),
            (&["1,234", "2.5"], Float, "1234"),
            (&["1.234", "2,5"], Float, "1234"),
            (&["1.234,567"], Float, "1234.567"),
            (&["1 234,567"], Float, "1234.567"),
            (&["\u{2212}1.5"], Float, "-1.5"),
            (&["(1,234.50)"], Float, "-1234.50"),
            (&["1.5-"], Float, "-1.5"),
            (&["１２．５"], Float, "12.5"),
            (&["1e-3"], Float, "1e-3"),
            (&["1e3", "0.5"], Float, "1e3"),
            (&["TRUE", "false"], Boolean, "true"),
        ];
        for (values, kind, plain) in cases {
            assert!(read(None, values).unwrap() == (*kind, (*plain).into()), "{values:?}");
        }
    }

    #[test]
    fn codes_keep_their_whole_column_text() {
        let codes = [
            "007",
            "0E0",
            "12E3",
            "+4930123456",
            "192.168.100.200",
            "99999999999999999999",
            "1.2.3",
            "(415)",
            "NaN",
            "2023-02-29",
        ];
        for code in codes {
            assert!(read(None, &["12", code]).unwrap() == (Text, "12".into()), "{code}");
            assert!(read(None, &[code]).unwrap() == (Text, code.into()), "{code}");
        }
        assert!(read(None, &["9007199254740993", "0.5"]).unwrap().0 == Text);
    }

    #[test]
    fn a_known_kind_allows_more_spellings() {
        for (kind, text, plain) in [
            (Date, "20240304", "2024-03-04"),
            (Date, "3/25/2024 12:00 AM", "2024-03-25"),
            (Timestamp, "1700000000000", "1700000000000"),
            (Integer, "12.0", "12"),
            (Integer, "1,500", "1500"),
            (Integer, "1.500", "1.500"),
        ] {
            assert_eq!(read(Some(kind), &[text]).unwrap().1, plain);
        }
    }

    #[test]
    fn two_readings_are_refused_with_the_remedy() {
        let cases: &[(Kind, &[&str], &str)] = &[
            (Date, &["03/04/2024"], "--date-order"),
            (Date, &["25/04/24"], "--century"),
            (Date, &["25/04/2024", "04/25/2024"], "another order"),
            (Date, &["45351"], "formatted as dates"),
            (Float, &["1,234"], "--decimal-mark"),
            (Float, &["1,5", "2.5"], "another decimal mark"),
        ];
        for (kind, values, remedy) in cases {
            assert!(
                read(Some(*kind), values).err().unwrap().to_string().contains(remedy),
                "{values:?}"
            );
        }
    }
}
