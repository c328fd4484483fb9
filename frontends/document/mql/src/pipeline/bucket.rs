//! `$bucket` and `$bucketAuto`.

use super::group::{Outputs, Totals};
use super::parse::is_computed;
use super::{Row, Rows};
use crate::expr::Expr;
use crate::needs::Needs;
use crate::spill::{Sorter, set_aside};
use crate::value::key;
use crate::{Context, Doc, Options, Result, Value, doc, ensure, error};

/// Renard's series of 80 numbers, in hundredths. The coarser ones take every second, fourth, …
const R80: [u16; 80] = [
    100, 103, 106, 109, 112, 115, 118, 122, 125, 128, 132, 136, 140, 145, 150, 155, 160, 165, 170,
    175, 180, 185, 190, 195, 200, 206, 212, 218, 224, 230, 236, 243, 250, 258, 265, 272, 280, 290,
    300, 307, 315, 325, 335, 345, 355, 365, 375, 387, 400, 412, 425, 437, 450, 462, 475, 487, 500,
    515, 530, 545, 560, 580, 600, 615, 630, 650, 670, 690, 710, 730, 750, 775, 800, 825, 850, 875,
    900, 925, 950, 975,
];
const E24: [u16; 24] = [
    100, 110, 120, 130, 150, 160, 180, 200, 220, 240, 270, 300, 330, 360, 390, 430, 470, 510, 560,
    620, 680, 750, 820, 910,
];

fn output_spec(options: Options<'_>) -> Result<Doc> {
    Ok(options.doc("output")?.unwrap_or_else(|| doc! { "count": doc! { "$sum": 1 } }))
}

/// A constant would put every row in one bucket, and is nearly always a path that lacks its `$`.
fn group_by(options: Options<'_>, code: i32) -> Result<Value> {
    let spec = options.required("groupBy", Options::any)?;
    ensure!(is_computed(&spec), code, "groupBy takes a field path or an expression, not {spec}");
    Ok(spec)
}

/// `$bucket` is a `$group` by a `$switch` over the boundaries, then a `$sort`.
pub(super) fn expand(operand: &Value, context: &Context) -> Result<Vec<Doc>> {
    let options = Options::of("$bucket", operand, "groupBy boundaries default output")?;
    let (subject, boundaries) =
        (group_by(options, 40202)?, options.required("boundaries", Options::array)?);
    let [first, .., last] = &boundaries[..] else {
        crate::bail!(40192, "$bucket needs at least two boundaries")
    };
    let less = |left: &Value, right: &Value| left.compare(right, &context.collation).is_lt();
    let literal = |value: &Value| Value::from(doc! { "$literal": value.clone() });
    let branches = boundaries.windows(2).map(|pair| {
        ensure!(
            pair[0].rank() == pair[1].rank(),
            40193,
            "the boundaries of $bucket must have one type"
        );
        ensure!(less(&pair[0], &pair[1]), 40194, "the boundaries of $bucket must ascend");
        let [from, to] = [&pair[0], &pair[1]].map(|bound| vec![subject.clone(), literal(bound)]);
        let inside = vec![doc! { "$gte": from }.into(), doc! { "$lt": to }.into()];
        Ok(doc! { "case": doc! { "$and": inside }, "then": literal(&pair[0]) })
    });
    let branches = branches.collect::<Result<Value>>()?;
    let default = options.any("default")?;
    let outside =
        default.as_ref().is_none_or(|default| less(default, first) || !less(default, last));
    ensure!(outside, 40199, "the default of $bucket must lie outside its boundaries");
    let id = doc! { "_id": doc! { "$switch": doc! { "branches": branches, "default": default.as_ref().map(literal) } } };
    let group: Doc = id.iter().chain(output_spec(options)?.iter()).collect();
    Ok(vec![doc! { "$group": group }, doc! { "$sort": doc! { "_id": 1 } }])
}

/// A parsed `$bucketAuto`.
#[derive(Clone)]
pub(crate) struct BucketAuto {
    subject: Expr,
    buckets: usize,
    outputs: Outputs,
    granularity: Option<Granularity>,
}

/// The round numbers that boundaries snap to.
#[derive(Clone)]
enum Granularity {
    PowersOfTwo,
    /// One decade of a series, in hundredths.
    Series(Vec<u16>),
}

impl Granularity {
    fn parse(name: &str) -> Result<Self> {
        let every = |series: &[u16], count: usize| {
            series.iter().copied().step_by(series.len() / count).collect()
        };
        let count: usize = name.get(1..).and_then(|count| count.parse().ok()).unwrap_or(1);
        Ok(Self::Series(match name {
            "POWERSOF2" => return Ok(Self::PowersOfTwo),
            "1-2-5" => vec![100, 200, 500],
            "R5" | "R10" | "R20" | "R40" | "R80" => every(&R80, count),
            "E6" | "E12" | "E24" => every(&E24, count),
            "E48" | "E96" | "E192" => {
                let rounded = (0..count)
                    .map(|step| (100.0 * 10f64.powf(step as f64 / count as f64)).round() as u16);
                // The standard departs from its own formula in this one place.
                rounded.map(|number| if number == 919 { 920 } else { number }).collect()
            }
            _ => crate::bail!(40257, "unknown granularity '{name}'"),
        }))
    }

    /// The nearest round number strictly above or below.
    fn round(&self, value: &Value, up: bool) -> Result<Value> {
        let number = value.as_f64().filter(|number| *number >= 0.0);
        let number = number.ok_or_else(|| {
            error!(40258, "a granularity needs numbers that are not negative, and found {value}")
        })?;
        if number == 0.0 || number.is_infinite() {
            return Ok(value.clone());
        }
        let candidates: Vec<f64> = match self {
            Self::PowersOfTwo => {
                (-1..=2).map(|step| (number.log2().floor() + f64::from(step)).exp2()).collect()
            }
            Self::Series(series) => {
                let decades = (-3..=-1).map(|step| number.log10().floor() as i32 + step);
                decades
                    .flat_map(|decade| {
                        series
                            .iter()
                            .filter_map(move |digits| format!("{digits}e{decade}").parse().ok())
                    })
                    .collect()
            }
        };
        let nearest = if up {
            candidates.iter().find(|&&round| round > number)
        } else {
            candidates.iter().rfind(|&&round| round < number)
        };
        let nearest = Value::Double(nearest.copied().unwrap_or(number));
        Ok(nearest
            .as_whole()
            .filter(|_| matches!(self, Self::PowersOfTwo))
            .map_or(nearest, Value::count))
    }
}

impl BucketAuto {
    pub(super) fn parse(operand: &Value, context: &Context) -> Result<Self> {
        let options = Options::of("$bucketAuto", operand, "groupBy buckets output granularity")?;
        let buckets = options
            .required("buckets", Options::any)?
            .as_whole()
            .ok_or_else(|| error!(40242, "the buckets of $bucketAuto must be a whole number"))?;
        ensure!(buckets > 0, 40243, "$bucketAuto needs at least one bucket");
        Ok(Self {
            subject: Expr::parse(&group_by(options, 40239)?, context)?,
            buckets: buckets as usize,
            outputs: Outputs::parse(&output_spec(options)?, context)?,
            granularity: options
                .text("granularity")?
                .map(|name| Granularity::parse(&name))
                .transpose()?,
        })
    }

    pub(super) fn needs(&self) -> Needs {
        self.outputs.needs(&self.subject)
    }

    /// Fills each bucket to its share of the sorted rows, and on until the value changes.
    pub(super) fn run(self, input: Rows, context: Context) -> Result<Rows> {
        let subject = |row: &Row| self.subject.evaluate_row(row, &context).map(Value::or_null);
        let (mut sorter, mut count) = (Sorter::new(usize::MAX, &context), 0);
        for row in input {
            let row = row?;
            sorter.push(&key::encode(&subject(&row)?, &context.collation), &row)?;
            count += 1;
        }
        let share = ((f64::from(count) / self.buckets as f64).round() as usize).max(1);
        let rounded = |value: &Value, up| {
            self.granularity.as_ref().map_or(Ok(value.clone()), |series| series.round(value, up))
        };

        // Each bucket, whose id is its lower boundary, and the greatest value of its share.
        let mut buckets: Vec<(Totals, Value)> = Vec::new();
        let (mut filled, mut memory) = (0, context.request.reservation());
        for row in sorter.finish()?.rows()? {
            let row = row?;
            let value = subject(&row)?;
            let has_room = filled < share || buckets.len() == self.buckets;
            let lower = match buckets.last() {
                None => Some(rounded(&value, false)?),
                Some((_, greatest)) if has_room || value.equals(greatest, &context.collation) => {
                    None
                }
                Some(_) if self.granularity.is_none() => Some(value.clone()),
                Some((_, greatest)) if greatest.is_zero() => Some(rounded(&value, false)?),
                Some((_, greatest)) => Some(rounded(greatest, true)?)
                    .filter(|edge| value.compare(edge, &context.collation).is_ge()),
            };
            if let Some(lower) = lower {
                let totals = self.outputs.start(&lower, &context)?;
                memory.grow(totals.bytes)?;
                buckets.push((totals, Value::Null));
                filled = 0;
            }
            filled += 1;
            if let Some((totals, greatest)) = buckets.last_mut() {
                memory.grow(self.outputs.add(totals, &row, &context)?)?;
                *greatest = value.detached();
            }
        }

        let mut upper =
            buckets.last().map(|last| rounded(&last.1, true)).transpose()?.unwrap_or_default();
        for (totals, _) in buckets.iter_mut().rev() {
            let lower = std::mem::take(&mut totals.id);
            totals.id = doc! { "min": lower.clone(), "max": upper }.into();
            upper = lower;
        }
        let rows = buckets.into_iter().map(move |bucket| self.outputs.finish(bucket.0));
        set_aside(Box::new(rows), memory, &context)
    }
}
