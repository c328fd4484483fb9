//! What an accumulator has gathered so far.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::code::{self, BAD_VALUE};
use crate::number::Sum;
use crate::value::{RawValue, key};
use crate::{Collation, Result, Text, Value, bail, ensure, error};

/// Roughly what a kept value costs beside its own bytes.
const VALUE_OVERHEAD: usize = 8;

#[derive(Clone)]
pub(crate) enum State {
    Sum(Sum),
    Average(Sum, i64),
    /// Welford's running count, mean and sum of squared deviations.
    Deviation {
        sample: bool,
        count: f64,
        mean: f64,
        squares: f64,
    },
    /// Keeps the value that lies furthest to this side.
    Extreme(Ordering, Value),
    /// The first or the last `limit` values, or just one outside an array.
    Ends {
        last: bool,
        limit: Option<usize>,
        values: VecDeque<Value>,
    },
    /// The values with the least or the greatest keys; `flip` gives the greatest first.
    Ranked {
        greatest: bool,
        flip: bool,
        limit: Option<usize>,
        seen: usize,
        values: BTreeMap<(Vec<u8>, usize), Value>,
    },
    /// `flatten` adds the elements of each array, not the array.
    List {
        flatten: bool,
        values: Vec<Value>,
    },
    Set {
        flatten: bool,
        values: BTreeMap<Vec<u8>, Value>,
    },
    /// Each name with its place and its latest value.
    Merged(HashMap<Text, (usize, Value)>),
    /// `None` asks for the median.
    Percentiles(Option<Vec<f64>>, Vec<f64>),
}

impl State {
    /// The accumulators that take nothing but their input.
    pub(crate) fn plain(name: &str) -> Option<Self> {
        Some(match name {
            "$sum" => Self::Sum(Sum::default()),
            "$avg" => Self::Average(Sum::default(), 0),
            "$stdDevPop" | "$stdDevSamp" => Self::Deviation {
                sample: name == "$stdDevSamp",
                count: 0.0,
                mean: 0.0,
                squares: 0.0,
            },
            "$min" => Self::Extreme(Ordering::Less, Value::Null),
            "$max" => Self::Extreme(Ordering::Greater, Value::Null),
            "$first" | "$last" => {
                Self::Ends { last: name == "$last", limit: None, values: VecDeque::new() }
            }
            "$push" | "$concatArrays" => {
                Self::List { flatten: name != "$push", values: Vec::new() }
            }
            "$addToSet" | "$setUnion" => {
                Self::Set { flatten: name != "$addToSet", values: BTreeMap::new() }
            }
            "$mergeObjects" => Self::Merged(HashMap::new()),
            _ => return None,
        })
    }

    /// The accumulators that keep some values and drop the rest.
    pub(crate) fn limited(name: &str, count: usize) -> Option<Self> {
        let limit = name.ends_with('N').then_some(count);
        let ranked = |greatest| Self::Ranked {
            greatest,
            flip: name == "$maxN",
            limit,
            seen: 0,
            values: BTreeMap::new(),
        };
        Some(match name {
            "$firstN" | "$lastN" => {
                Self::Ends { last: name == "$lastN", limit, values: VecDeque::new() }
            }
            "$minN" | "$top" | "$topN" => ranked(false),
            "$maxN" | "$bottom" | "$bottomN" => ranked(true),
            _ => return None,
        })
    }

    pub(crate) fn percentiles(method: &Value, ranks: Option<&Value>) -> Result<Self> {
        ensure!(
            method.as_str() == Some("approximate"),
            BAD_VALUE,
            "the method of a percentile must be 'approximate'"
        );
        let parse = |ranks: &Value| {
            let each = ranks
                .as_array()?
                .iter()
                .map(|rank| rank.as_f64().filter(|rank| (0.0..=1.0).contains(rank)));
            each.collect::<Option<Vec<_>>>().filter(|ranks| !ranks.is_empty())
        };
        let ranks = ranks.map(|ranks| {
            parse(ranks)
                .ok_or_else(|| error!(7750301, "'p' must be an array of numbers from 0 to 1"))
        });
        Ok(Self::Percentiles(ranks.transpose()?, Vec::new()))
    }

    /// Whether adding values never makes it larger.
    pub(crate) fn has_fixed_size(&self) -> bool {
        matches!(self, Self::Sum(_) | Self::Average(..) | Self::Deviation { .. })
    }

    /// Leaves a state that holds nothing in its place.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Sum(Sum::default()))
    }

    /// Brings it into the processor's cache.
    #[inline]
    pub(crate) fn touch(&self) {
        std::hint::black_box(std::mem::discriminant(self));
    }

    /// As [`Self::add`]. A value that it would not look at is not decoded.
    #[inline]
    pub(super) fn add_raw(&mut self, value: RawValue<'_>, collation: &Collation) -> Result<usize> {
        match self {
            Self::Sum(sum) => _ = sum.add_raw(value),
            Self::Average(sum, count) => *count += i64::from(sum.add_raw(value)),
            Self::Ends { last: false, limit, values } if values.len() >= limit.unwrap_or(1) => {}
            _ => return self.add(&value.to_value(), collation),
        }
        Ok(0)
    }

    /// Adds a value, and returns about how many bytes the state grew by.
    pub(crate) fn add(&mut self, value: &Value, collation: &Collation) -> Result<usize> {
        let weight = |value: &Value| value.memory() + VALUE_OVERHEAD;
        let mut grown = 0;
        match self {
            Self::Sum(sum) => _ = sum.add(value),
            Self::Average(sum, count) => *count += i64::from(sum.add(value)),
            Self::Deviation { count, mean, squares, .. } => {
                let Some(number) = value.as_f64() else { return Ok(0) };
                *count += 1.0;
                let distance = number - *mean;
                *mean += distance / *count;
                *squares += distance * (number - *mean);
            }
            Self::Extreme(..) | Self::Ranked { .. } | Self::Merged(_) if value.is_nullish() => {}
            Self::Extreme(side, best) => {
                if best.is_nullish() || value.compare(best, collation) == *side {
                    grown = value.size().saturating_sub(best.size());
                    *best = value.detached();
                }
            }
            Self::Ends { last, limit, values } => {
                if values.len() < limit.unwrap_or(1) {
                    grown = weight(value);
                } else if !*last || values.pop_front().is_none() {
                    return Ok(0);
                }
                values.push_back(value.detached().or_null());
            }
            Self::Ranked { .. } => grown = self.rank(key::encode(value, collation), value),
            Self::List { flatten, values } => {
                values.extend(contribution(value, *flatten)?.iter().map(Value::detached));
                grown = weight(value);
            }
            Self::Set { flatten, values } => {
                for item in contribution(value, *flatten)? {
                    values.entry(key::encode(item, collation)).or_insert_with(|| {
                        grown += 2 * weight(item);
                        item.detached()
                    });
                }
            }
            Self::Merged(fields) => {
                let Value::Doc(doc) = value else {
                    bail!(40400, "$mergeObjects needs objects, and found {value}")
                };
                for (name, value) in doc.iter() {
                    let place = fields.get(&name).map_or(fields.len(), |field| field.0);
                    grown += if place == fields.len() { weight(&value) } else { 0 };
                    fields.insert(name, (place, value));
                }
            }
            Self::Percentiles(_, numbers) => {
                numbers.extend(value.as_f64().filter(|number| !number.is_nan()));
                grown = size_of::<f64>();
            }
        }
        Ok(grown)
    }

    pub(super) fn rank(&mut self, key: Vec<u8>, value: &Value) -> usize {
        let Self::Ranked { greatest, limit, seen, values, .. } = self else { return 0 };
        let weight = key.len() + value.memory() + VALUE_OVERHEAD;
        *seen += 1;
        values.insert((key, *seen), value.detached().or_null());
        if values.len() <= limit.unwrap_or(1) {
            return weight;
        }
        if *greatest {
            values.pop_first()
        } else {
            values.pop_last()
        };
        0
    }

    /// Whether [`join`](Self::join) works on this state, which is then of a bounded size.
    pub(crate) fn can_join(&self) -> bool {
        matches!(
            self,
            Self::Sum(_)
                | Self::Average(..)
                | Self::Deviation { .. }
                | Self::Extreme(..)
                | Self::Ends { .. }
        )
    }

    /// Takes in what the same accumulator gathered from later values.
    pub(crate) fn join(&mut self, later: &Self, collation: &Collation) -> Result<()> {
        match (&mut *self, later) {
            (Self::Sum(sum), Self::Sum(other)) => sum.join(other),
            (Self::Average(sum, count), Self::Average(other, more)) => {
                sum.join(other);
                *count += more;
            }
            (
                Self::Deviation { count, mean, squares, .. },
                Self::Deviation { count: more, mean: other_mean, squares: other_squares, .. },
            ) if *more > 0.0 => {
                let (distance, share) = (other_mean - *mean, more / (*count + more));
                *squares += other_squares + distance * distance * *count * share;
                *mean += distance * share;
                *count += more;
            }
            (_, Self::Extreme(_, best)) => _ = self.add(best, collation)?,
            (_, Self::Ends { values, .. }) => {
                values.iter().try_for_each(|value| self.add(value, collation).map(drop))?
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn result(&self) -> Value {
        let one_or_all =
            |limit: &Option<usize>, values: &mut dyn Iterator<Item = &Value>| match limit {
                Some(_) => values.cloned().collect(),
                None => values.next().cloned().unwrap_or(Value::Null),
            };
        match self {
            Self::Sum(sum) => sum.total(),
            Self::Average(_, 0) => Value::Null,
            Self::Average(sum, count) => match sum.total() {
                Value::Decimal(total) => {
                    (crate::value::Decimal::from(total) / i128::from(*count).into()).into()
                }
                total => total.as_f64().map(|total| total / *count as f64).into(),
            },
            Self::Deviation { sample, count, squares, .. } => {
                let freedom = count - f64::from(*sample);
                if freedom > 0.0 { (squares / freedom).sqrt().into() } else { Value::Null }
            }
            Self::Extreme(_, best) => best.clone(),
            Self::Ends { limit, values, .. } => one_or_all(limit, &mut values.iter()),
            Self::Ranked { flip: true, limit, values, .. } => {
                one_or_all(limit, &mut values.values().rev())
            }
            Self::Ranked { limit, values, .. } => one_or_all(limit, &mut values.values()),
            Self::List { values, .. } => values.clone().into(),
            Self::Set { values, .. } => values.values().cloned().collect(),
            Self::Merged(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_key(|field| field.1.0);
                Value::Doc(
                    fields
                        .into_iter()
                        .map(|(name, (_, value))| (name.clone(), value.clone()))
                        .collect(),
                )
            }
            Self::Percentiles(ranks, numbers) => {
                let mut sorted = numbers.clone();
                sorted.sort_by(f64::total_cmp);
                let at = |rank: &f64| {
                    let place = ((rank * sorted.len() as f64).ceil() as usize).saturating_sub(1);
                    Value::from(sorted.get(place).copied()).or_null()
                };
                ranks.as_ref().map_or_else(|| at(&0.5), |ranks| ranks.iter().map(at).collect())
            }
        }
    }
}

/// The elements that a value adds to a list or a set.
fn contribution(value: &Value, flatten: bool) -> Result<&[Value]> {
    match value {
        Value::Missing => Ok(&[]),
        _ if !flatten => Ok(std::slice::from_ref(value)),
        Value::Array(items) => Ok(items),
        _ => {
            bail!(code::TYPE_MISMATCH, "$concatArrays and $setUnion need arrays, and found {value}")
        }
    }
}
