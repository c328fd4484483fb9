//! Files into a bucket.

use std::cell::{Cell, OnceCell};

use anyhow::{Context, Result, bail, ensure};
use trefoil_session::Session;
use trefoil_session::overwrites;
use trefoil_session::series::model::{
    self, Batch, Bucket, FieldType, FieldValue, Point, Precision, Predicate, Rejection, TimeRange,
};

use super::batches::{Item, store_some};
use super::csv::guards::Guards;
use super::csv::{Column, CsvOptions, Kind, Known, Row, Sheet, spelling};
use super::input::{Stream, peek};
use super::overwrites::{longer_flag, refuse, until_bad};
use super::policies::Policies;
use super::{Job, PointColumns, annotated_csv, line_protocol};
use crate::console::{Console, note};
use crate::place::FileFormat;
use crate::text::{counted, excerpt};

/// Today's time in seconds, milliseconds or microseconds, which in nanoseconds is early 1970.
const MISREAD_TIMES: std::ops::Range<i64> = 100_000_000..10_000_000_000_000_000;

/// Without a bucket's name, the file is an export of InfluxDB 1, and gives the names.
pub(super) fn load(
    job: &Job,
    session: &Session,
    name: Option<&str>,
    format: FileFormat,
) -> Result<u64> {
    let precision: Option<Precision> =
        job.options.precision.as_deref().map(str::parse).transpose()?;
    let (start, text) = peek(job.input.text()?, annotated_csv::START_BYTES)?;
    let may_be_annotated = job.options.format.is_none_or(|it| it == FileFormat::AnnotatedCsv);
    let separator = annotated_csv::recognize(&start).filter(|_| may_be_annotated);
    ensure!(
        separator.is_some() || format != FileFormat::AnnotatedCsv || start.is_empty(),
        "it has no #datatype row, so it is not annotated CSV"
    );
    let series = session.series();
    let organization = match &job.options.org {
        Some(name) => series.claim_organization(name)?,
        None => session.organization()?,
    };
    let loader = Loader {
        session,
        console: &*job.input.console,
        precision,
        may_be_misread: precision.is_none().into(),
        first_expired: OnceCell::new(),
    };
    let bucket = || {
        let name = name.context("this is annotated CSV, which takes --bucket")?;
        anyhow::Ok(series.ensure_bucket(&organization, name)?)
    };
    if let Some(separator) = separator {
        let has_no_flag = job.options.csv == CsvOptions::default()
            && job.options.points == PointColumns::default();
        ensure!(has_no_flag, "this is annotated CSV, which takes no flag for plain CSV");
        let points = annotated_csv::read(
            text,
            separator,
            precision.unwrap_or_default(),
            Guards::new(&job.input.console, job.options.raw),
        );
        loader.points(&bucket()?, points)
    } else if format == FileFormat::Csv {
        loader.may_be_misread.set(false);
        loader.csv(&bucket()?, job, text)
    } else {
        loader.lines(
            Policies::new(session.series(), organization.clone(), name, loader.console),
            text,
        )
    }
}

struct Loader<'a> {
    session: &'a Session,
    console: &'a dyn Console,
    precision: Option<Precision>,
    may_be_misread: Cell<bool>,
    first_expired: OnceCell<Rejection>,
}

impl Loader<'_> {
    /// Stores `items` through [`Self::write`], and tells how many were past their bucket's retention.
    fn store<T>(
        &self,
        items: impl Iterator<Item = Item<T>>,
        write: impl Fn(&Session, &[T]) -> Result<usize>,
    ) -> Result<u64> {
        let mut read = 0;
        let stored = store_some(self.session, items.inspect(|_| read += 1), write)?;
        if let Some(first) = self.first_expired.get() {
            // Then the times are more likely misread than old.
            ensure!(stored > 0, "no point is recent enough, so nothing was stored: {first}");
            note!(
                self.console,
                "passed over {}, such as this: {first}",
                counted(read - stored, "expired point")
            );
        }
        Ok(stored)
    }

    /// Gives the number of points stored.
    fn write(&self, inside: &Session, bucket: &Bucket, batch: &Batch) -> Result<usize> {
        if self.may_be_misread.take()
            && let Some(time) = batch.first_time().filter(|time| MISREAD_TIMES.contains(time))
        {
            note!(
                self.console,
                "warning: {time} nanoseconds is in 1970; give --precision if times are in s, ms or us"
            );
        }
        self.session.series().keep_up()?;
        let Some(expired) = inside.series().write_retained(bucket, batch)? else {
            return Ok(batch.len());
        };
        let stored = batch.len() - expired.dropped;
        self.first_expired.get_or_init(|| expired);
        Ok(stored)
    }

    fn lines(&self, mut policies: Policies, text: Stream) -> Result<u64> {
        let lines = line_protocol::read(text)
            .filter_map(|item| item.and_then(|text| policies.route(text)).found());
        let stored = self.store(lines, |inside, lines| {
            lines.chunk_by(|one, next| one.bucket.id == next.bucket.id).try_fold(0, |sum, lines| {
                let texts: Vec<_> = lines.iter().map(|line| line.text.as_str()).collect();
                let parsed = model::parse_lines(
                    texts.join("\n").as_bytes(),
                    self.precision.unwrap_or_default(),
                );
                if let Some(error) = parsed.errors.first() {
                    bail!("unable to parse '{}': {}", error.text, error.cause);
                }
                Ok(sum + self.write(inside, &lines[0].bucket, &parsed.batch)?)
            })
        })?;
        policies.finish().map(|()| stored)
    }

    fn points(&self, bucket: &Bucket, points: impl Iterator<Item = Item<Point>>) -> Result<u64> {
        self.store(points, |inside, points| {
            let mut batch = Batch::new();
            points.iter().try_for_each(|point| batch.push(point))?;
            self.write(inside, bucket, &batch)
        })
    }

    fn csv(&self, bucket: &Bucket, job: &Job, text: Stream) -> Result<u64> {
        let flags = &job.options.points;
        let measurement = flags.measurement.as_deref().or(job.input.stem()).unwrap_or_default();
        // A later file follows the names, tags and types that an earlier one gave the measurement.
        let reader = self.session.series().snapshot()?.read(bucket)?;
        let fields = reader.fields(measurement)?;
        let mut tags = reader.tag_keys(TimeRange::ALL, &Predicate::measurement(measurement))?;
        tags.retain(|tag| fields.iter().all(|(field, _)| field != tag));
        let known = fields.iter().map(|(name, ty)| (name.clone(), Some(kind_of(*ty))));
        let known = Known::Some(
            known.chain(tags.iter().map(|name| (name.clone(), Some(Kind::Text)))).collect(),
        );
        let mut sheet = Sheet::open(job, text, &known)?;

        let measurement_at =
            sheet.position("_measurement").ok().filter(|_| flags.measurement.is_none());
        ensure!(
            measurement_at.is_some() || !measurement.is_empty(),
            "give --measurement to name what the rows measure"
        );
        let mut tags_at: Vec<_> =
            flags.tag_columns.iter().map(|name| sheet.position(name)).collect::<Result<_>>()?;
        tags_at.extend(tags.iter().filter_map(|name| sheet.position(name).ok()));
        tags_at
            .iter()
            .chain(&measurement_at)
            .for_each(|&at| sheet.columns[at].kind = Some(Kind::Text));
        let named = flags.time_column.as_ref().map(|name| sheet.position(name)).transpose()?;
        sheet.survey()?;
        let time_at = named.map_or_else(|| time_column(&sheet), Ok)?;

        let role =
            |(at, column): (usize, &Column)| match fields.iter().find(|it| it.0 == column.name) {
                _ if at == time_at => Role::Time,
                _ if Some(at) == measurement_at => Role::Measurement,
                _ if tags_at.contains(&at) => Role::Tag,
                existing => Role::Field(existing.map_or(type_for(column.kind()), |it| it.1)),
            };
        let roles: Vec<_> = sheet.columns.iter().enumerate().map(role).collect();
        ensure!(
            roles.iter().any(|it| matches!(it, Role::Field(_))),
            "no column is left to be a field"
        );
        let point = |row| self.point(measurement, &sheet.columns, &roles, &row);
        let points = || anyhow::Ok(sheet.rows()?.filter_map(|item| item.and_then(point).found()));
        if !job.options.keep_last {
            let fields =
                sheet.columns.iter().zip(&roles).filter(|it| matches!(it.1, Role::Field(_)));
            let mut seen = overwrites::Points::new(
                self.session.scope().request(),
                fields.map(|(column, _)| column.name.clone()),
            );
            until_bad(points()?).try_for_each(|(line, point)| seen.add(line, &point))?;
            if let Some(found) = seen.first_overwrite()? {
                let remedy = longer_flag("--tag-columns", &flags.tag_columns, &found);
                refuse(&found, "time and tags", Some(remedy))?;
            }
        }
        self.points(bucket, points()?)
    }

    /// Nothing for a row whose fields are all empty.
    fn point(
        &self,
        measurement: &str,
        columns: &[Column],
        roles: &[Role],
        row: &Row,
    ) -> Result<Option<Point>> {
        let own = roles.iter().zip(row).find(|it| *it.0 == Role::Measurement);
        let mut point =
            Point::new(own.map_or(measurement, |it| it.1.as_deref().unwrap_or_default()));
        let mut has_field = false;
        for ((Column { name, .. }, role), text) in columns.iter().zip(roles).zip(row) {
            point = match (role, text) {
                (Role::Time, None) => bail!("{name}: the time is missing"),
                (Role::Time, Some(text)) => {
                    point.time(nanoseconds(text, self.precision).with_context(|| name.clone())?)
                }
                (Role::Tag, Some(text)) => point.tag(name, text),
                (Role::Field(ty), Some(text))
                    if *ty == FieldType::String || !text.trim().is_empty() =>
                {
                    has_field = true;
                    point.field(name, field_value(*ty, text).with_context(|| name.clone())?)
                }
                _ => point,
            };
        }
        Ok(has_field.then_some(point))
    }
}

/// What a column of plain CSV gives a point.
#[derive(PartialEq)]
enum Role {
    Measurement,
    Time,
    Tag,
    Field(FieldType),
}

fn time_column(sheet: &Sheet) -> Result<usize> {
    let has_dates = |at: &usize| matches!(sheet.columns[*at].kind(), Kind::Date | Kind::Timestamp);
    let dated: Vec<_> = (0..sheet.columns.len()).filter(has_dates).collect();
    match (sheet.position("time").or_else(|_| sheet.position("_time")), &dated[..]) {
        (Ok(at), _) | (_, &[at]) => Ok(at),
        _ => bail!("give --time-column to say which of these holds the times: {}", sheet.names()),
    }
}

fn kind_of(ty: FieldType) -> Kind {
    match ty {
        FieldType::Float => Kind::Float,
        FieldType::Integer | FieldType::Unsigned => Kind::Integer,
        FieldType::Boolean => Kind::Boolean,
        FieldType::String => Kind::Text,
    }
}

fn type_for(kind: Kind) -> FieldType {
    match kind {
        Kind::Float => FieldType::Float,
        Kind::Integer => FieldType::Integer,
        Kind::Boolean => FieldType::Boolean,
        Kind::Text | Kind::Date | Kind::Timestamp | Kind::Json => FieldType::String,
    }
}

pub(super) fn field_value(ty: FieldType, text: &str) -> Result<FieldValue> {
    let value = match ty {
        FieldType::Float => text.trim().parse().ok().map(FieldValue::Float),
        FieldType::Integer => text.trim().parse().ok().map(FieldValue::Integer),
        FieldType::Unsigned => text.trim().parse().ok().map(FieldValue::Unsigned),
        FieldType::Boolean => text.trim().to_lowercase().parse().ok().map(FieldValue::Boolean),
        FieldType::String => Some(text.into()),
    };
    value.with_context(|| format!("'{}' is not a valid {ty}", excerpt(text)))
}

/// Reads a date, or a number of `unit`s since 1970.
pub(super) fn nanoseconds(text: &str, unit: Option<Precision>) -> Result<i64> {
    let text = text.trim();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits =
        (fraction.len() <= 9).then(|| format!("{whole}{fraction}").parse::<i128>().ok()).flatten();
    let time = match digits {
        Some(digits) => {
            let unit = unit.with_context(|| format!("{text} is a number; give --precision if it counts from 1970, or else the column's --type"))?;
            digits.saturating_mul(unit.nanoseconds().into()) / 10_i128.pow(fraction.len() as u32)
        }
        None => {
            spelling::instant(text).with_context(|| Kind::Timestamp.refusal(text))?.as_nanosecond()
        }
    };
    i64::try_from(time)
        .ok()
        .with_context(|| format!("{} is outside the years 1677 to 2262", excerpt(text)))
}
