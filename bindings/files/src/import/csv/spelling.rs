//! Reads one date or number, as people and spreadsheets spell them.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use regex::Regex;
use trefoil_common::calendar::MONTHS;

use super::Kind;
use crate::text::pattern;

const MINUS_SIGN: char = '\u{2212}';
/// How far the full-width forms lie from ASCII.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum DateOrder {
    /// Day, month, year
    #[default]
    Dmy,
    /// Month, day, year
    Mdy,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum DecimalMark {
    /// 1,234.5
    #[default]
    Point,
    /// 1.234,5
    Comma,
}

/// Which reading a column's values get.
#[derive(Clone, Copy, Default)]
pub(super) struct Spelling {
    pub(super) order: DateOrder,
    pub(super) century: i16,
    pub(super) mark: DecimalMark,
}

impl Spelling {
    /// `text` as a program would write it. `None` leaves it to the target, which may know other spellings.
    pub(super) fn plain(self, kind: Kind, text: &str) -> Result<Option<String>> {
        let is_digits = || text.bytes().all(|it| it.is_ascii_digit());
        Ok(match kind {
            Kind::Text | Kind::Json => None,
            Kind::Boolean => Some(text.to_lowercase()),
            Kind::Float => number(text, self.mark),
            Kind::Integer => number(text, self.mark).map(|plain| match plain.split_once('.') {
                Some((whole, "0" | "00")) => whole.to_owned(),
                _ => plain,
            }),
            Kind::Date if text.len() == 8 && is_digits() => {
                Some(format!("{}-{}-{}", &text[..4], &text[4..6], &text[6..]))
            }
            Kind::Date if text.parse::<f64>().is_ok() => {
                bail!("{text} is a number, not a date; save the column formatted as dates")
            }
            Kind::Date | Kind::Timestamp => {
                moment(text, self.order, self.century).map(|Moment { at, .. }| {
                    let in_utc = Offset::UTC.to_datetime(at);
                    // A spreadsheet gives a date the time of midnight.
                    let is_day = kind == Kind::Date && in_utc.time() == civil::Time::midnight();
                    if is_day { in_utc.date().to_string() } else { at.to_string() }
                })
            }
        })
    }
}

/// A number with a decimal point, and without marks between thousands.
pub(super) fn number(text: &str, mark: DecimalMark) -> Option<String> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+|(?:,[0-9]{3})+|(?:['’\s][0-9]{3})+|(?:,[0-9]{2})+,[0-9]{3})$",
        )
    });
    let is_digits = |text: &str| text.bytes().all(|it| it.is_ascii_digit());
    let text = in_ascii(text);
    // Accountants write (1.50) or 1.50-, but (415) is more likely a code.
    let owed =
        text.strip_prefix('(').and_then(|it| it.strip_suffix(')')).or(text.strip_suffix('-'));
    let owed = owed.filter(|it| it.contains(['.', ',']));
    let unsigned = owed.or(text.strip_prefix(['+', '-'])).unwrap_or(&text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let mark = if mark == DecimalMark::Point { '.' } else { ',' };
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let is_number = whole.len() + fraction.len() > 0
        && is_digits(fraction)
        && (exponent.is_empty() || exponent[1..].parse::<i32>().is_ok())
        && (is_digits(whole) || GROUPED.is_match(whole));
    is_number.then(|| {
        let sign = if owed.is_some() || text.starts_with('-') { "-" } else { "" };
        let whole = whole.replace(|it: char| !it.is_ascii_digit(), "");
        let point = if fraction.is_empty() { "" } else { "." };
        [sign, &whole, point, fraction, exponent].concat()
    })
}

fn in_ascii(text: &str) -> Cow<'_, str> {
    let narrow = |letter| match letter {
        MINUS_SIGN => '-',
        '＋'..='９' => char::from_u32(u32::from(letter) - FULL_WIDTH_OFFSET).unwrap_or(letter),
        _ => letter,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(narrow).collect() }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Moment {
    at: Timestamp,
    pub(super) has_time: bool,
    pub(super) lacks_century: bool,
}

/// A date, with or without a time. One without a zone is in UTC.
pub(super) fn moment(text: &str, order: DateOrder, century: i16) -> Option<Moment> {
    /// A weekday, three parts of a date, and whatever follows.
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x-u) ^ (?: (?i:mon|tue|wed|thu|fri|sat|sun) [a-z]* ,? \x20 )?
            ([0-9]{1,4} | [A-Za-z]{3,9}) (?:st|nd|rd|th)? (?:[-/.]|[.,]?\x20+)
            ([0-9]{1,2} | [A-Za-z]{3,9}) (?:st|nd|rd|th)? (?:[-/.]|[.,]?\x20+)
            ([0-9]{1,4}) (?: [T,\x20]+ ((?u:.+)) )? $",
        )
    });
    if let Some(moment) = in_iso_form(text) {
        return Some(moment);
    }
    let found = DATE.captures(text)?;
    let (first, second, third) = (&found[1], &found[2], &found[3]);
    let is_name = |part: &str| part.starts_with(char::is_alphabetic);
    let (year, month, day) = match order {
        _ if is_name(first) => (third, first, second),
        _ if first.len() == 4 => (first, second, third),
        DateOrder::Mdy if !is_name(second) => (third, first, second),
        _ => (third, second, first),
    };
    let lacks_century = year.len() == 2;
    let year = year.parse::<i16>().ok().filter(|_| lacks_century || year.len() == 4)?
        + if lacks_century { century } else { 0 };
    let begins = |name: &&str| name.to_lowercase().starts_with(&month.to_lowercase());
    let named = || Some(MONTHS.iter().position(begins)? + 1);
    let month = month.parse().ok().or_else(named)?;
    let time = found.get(4).map_or(Some(String::new()), |time| in_iso_time(time.as_str()))?;
    Some(Moment { lacks_century, ..in_iso_form(&format!("{year:04}-{month:02}-{day:0>2}{time}"))? })
}

fn in_iso_form(text: &str) -> Option<Moment> {
    // The parser would take any eight digits too.
    let pieces = (text.as_bytes().get(4) == Some(&b'-')).then(|| Pieces::parse(text).ok())??;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces
        .to_numeric_offset()
        .or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    Some(Moment {
        at: offset.to_timestamp(local).ok()?,
        has_time: pieces.time().is_some(),
        lacks_century: false,
    })
}

/// `1:05 pm +0100` as `T13:05+0100`.
fn in_iso_time(time: &str) -> Option<String> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^([0-9]{1,2})(:[0-9:.,]+)\s*(?:([AaPp])\.?[Mm]\.?)?\s*(?:Z|UTC|GMT)?([-+][0-9:]+)?(?: UTC)?$",
        )
    });
    let found = TIME.captures(time)?;
    let part = |number| found.get(number).map_or("", |it| it.as_str());
    let hour = match (found[1].parse::<u8>().ok()?, part(3)) {
        (hour @ 1..=12, "A" | "a") => hour % 12,
        (hour @ 1..=12, "P" | "p") => hour % 12 + 12,
        (hour, _) => hour,
    };
    Some(format!("T{hour:02}{}{}", part(2), part(4)))
}

/// Reads a date that [`Spelling::plain`] or a program has written.
pub(crate) fn instant(text: &str) -> Option<Timestamp> {
    in_iso_form(text).map(|moment| moment.at)
}

/// Whether a cell is a date or a number, and not the year that may head a column.
pub(super) fn is_no_name(text: &str) -> bool {
    let is_year = text.parse().is_ok_and(|year: u16| (1800..2200).contains(&year));
    let is_number = [DecimalMark::Point, DecimalMark::Comma]
        .into_iter()
        .any(|mark| number(text, mark).is_some());
    is_number && !is_year
        || [DateOrder::Dmy, DateOrder::Mdy]
            .into_iter()
            .any(|order| moment(text, order, 0).is_some())
}
