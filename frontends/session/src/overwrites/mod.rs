//! Finds the rows of one file or data frame that would overwrite each other, before any is written.
//!
//! Writing a point or a row again is an update, and so no error. But within one table of data it nearly
//! always means that a column which tells the rows apart was not named as a tag or a key.
//!
//! Each row becomes a record of hashes. Sorting the records brings those of one key together, in their order:
//!
//! ```text
//! hash of the key (16 bytes) | position (8) | for each other column: hash of the value, or zero (8)
//! ```
//!
//! Rows that agree wherever both write a value lose nothing, and pass.

#![cfg_attr(not(all(feature = "series", feature = "wide")), allow(unused))]

use std::hash::{Hash, Hasher};
use std::io;

use trefoil_common::sort::Sorter;
use trefoil_engine::Request;
use xxhash_rust::xxh3::xxh3_128;

/// The sorter spills at this size, which leaves the rest of the pool to other requests.
const RUN_BYTES: usize = 16 << 20;
/// In place of a value's hash: the row leaves that column alone.
const UNWRITTEN: u64 = 0;

/// Two rows, of which the later would replace values of the earlier.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Overwrite {
    /// The earlier one's position.
    pub earlier: u64,
    /// The later one's.
    pub later: u64,
    /// The columns in which they differ.
    pub columns: Vec<String>,
    /// Of those, the likeliest to belong with the tags or the key. A fraction never is.
    pub likely_key: Option<String>,
    /// Whether the columns are static, and the rows only share a partition.
    pub is_static: bool,
}

/// What a column holds, from the most to the least likely to name something.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    Text,
    Other,
    Fraction,
}

/// Looks for an [`Overwrite`] among points.
#[cfg(feature = "series")]
pub struct Points(Records);

#[cfg(feature = "series")]
impl Points {
    /// For points that have some of `fields`, in this order.
    pub fn new(request: &Request, fields: impl IntoIterator<Item = String>) -> Self {
        Self(Records::new(request, fields.into_iter().map(|name| (name, Holds::Other)).collect()))
    }

    /// Takes in the point at `position`. All points must give their tags in one order.
    pub fn add(&mut self, position: u64, point: &trefoil_series::Point) -> io::Result<()> {
        use trefoil_series::FieldValue::*;
        let Records { columns, hasher, .. } = &mut self.0;
        let mut fields = point.field_values().iter().peekable();
        let values = columns.iter_mut().map(|(name, holds)| {
            let Some((_, value)) = fields.next_if(|(own, _)| own == name) else { return UNWRITTEN };
            let hash;
            (*holds, hash) = match value {
                String(text) => (Holds::Text, hasher.value(text)),
                Integer(number) => (Holds::Other, hasher.value(number)),
                Unsigned(number) => (Holds::Other, hasher.value(number)),
                Boolean(flag) => (Holds::Other, hasher.value(flag)),
                Float(number) => (Holds::Fraction, hasher.value(number.to_bits())),
            };
            hash
        });
        let values: Vec<_> = values.collect();
        self.0.add(point.series_and_time(), position, &values)
    }

    /// The overwrite that would happen first.
    pub fn first_overwrite(self) -> io::Result<Option<Overwrite>> {
        self.0.first_overwrite()
    }
}

/// Looks for an [`Overwrite`] among the rows for a table. There a null is written like a value.
#[cfg(feature = "wide")]
pub struct Rows {
    roles: Vec<trefoil_wide::schema::Role>,
    regular: Records,
    statics: Records,
}

#[cfg(feature = "wide")]
impl Rows {
    /// For rows that have these columns, in this order.
    pub fn new(request: &Request, columns: &[&trefoil_wide::schema::Column]) -> Self {
        use trefoil_wide::Type;
        use trefoil_wide::schema::Role;
        let holds = |ty: &Type| match ty {
            Type::Float | Type::Double | Type::Decimal => Holds::Fraction,
            _ if ty.is_text() => Holds::Text,
            _ => Holds::Other,
        };
        let records = |role: Role| {
            // A counter is added to, so nothing of it is lost.
            let own = columns.iter().filter(|it| it.role == role && it.ty != Type::Counter);
            Records::new(
                request,
                own.map(|column| (column.name.clone(), holds(&column.ty))).collect(),
            )
        };
        Self {
            roles: columns.iter().map(|column| column.role).collect(),
            regular: records(Role::Regular),
            statics: records(Role::Static),
        }
    }

    /// Takes in the row at `position`. Equal values must have equal bytes.
    pub fn add(&mut self, position: u64, cells: &[Option<trefoil_wide::Value>]) -> io::Result<()> {
        use trefoil_wide::schema::Role::{self, *};
        let with = |roles: &'static [Role]| {
            cells.iter().zip(&self.roles).filter(|(_, role)| roles.contains(role)).map(|it| it.0)
        };
        for (records, key, own) in [
            (&mut self.regular, with(&[Partition, Clustering]), with(&[Regular])),
            (&mut self.statics, with(&[Partition]), with(&[Static])),
        ] {
            if !records.columns.is_empty() {
                let values: Vec<_> = own.map(|cell| records.hasher.value(cell)).collect();
                records.add(key.collect::<Vec<_>>(), position, &values)?;
            }
        }
        Ok(())
    }

    /// The overwrite that would happen first.
    pub fn first_overwrite(self) -> io::Result<Option<Overwrite>> {
        let of_statics =
            self.statics.first_overwrite()?.map(|found| Overwrite { is_static: true, ..found });
        let both = self.regular.first_overwrite()?.into_iter().chain(of_statics);
        Ok(both.min_by_key(|found| found.later))
    }
}

struct Records {
    columns: Vec<(String, Holds)>,
    hasher: WideHasher,
    sorter: Sorter,
}

impl Records {
    fn new(request: &Request, columns: Vec<(String, Holds)>) -> Self {
        let sorter = Sorter::new(request).run_bytes(RUN_BYTES);
        Self { columns, hasher: WideHasher::default(), sorter }
    }

    fn add(&mut self, key: impl Hash, position: u64, values: &[u64]) -> io::Result<()> {
        let key = [&self.hasher.key(key).to_be_bytes()[..], &position.to_be_bytes()].concat();
        let values: Vec<u8> = values.iter().flat_map(|word| word.to_be_bytes()).collect();
        self.sorter.push(&key, &values).map_err(io::Error::other)
    }

    fn first_overwrite(self) -> io::Result<Option<Overwrite>> {
        // For the current key, each column's value and the position that wrote it.
        let (mut key, mut written) = (Vec::new(), vec![(UNWRITTEN, 0); self.columns.len()]);
        let mut first: Option<Overwrite> = None;
        let entries = self.sorter.finish().and_then(|sorted| sorted.entries());
        for entry in entries.map_err(io::Error::other)? {
            let (key_and_position, values) = entry.map_err(io::Error::other)?;
            let Some((own_key, later)) = key_and_position.split_last_chunk() else { continue };
            let later = u64::from_be_bytes(*later);
            let words = values.as_chunks().0.iter().map(|word| u64::from_be_bytes(*word));
            if key != own_key {
                own_key.clone_into(&mut key);
                written.fill((UNWRITTEN, 0));
            }
            let (mut differing, mut earlier) = (Vec::new(), 0);
            for ((value, before), column) in words.zip(&mut written).zip(&self.columns) {
                if before.0 == UNWRITTEN {
                    *before = (value, later);
                } else if value != UNWRITTEN && value != before.0 {
                    differing.push(column);
                    earlier = earlier.max(before.1);
                }
            }
            if !differing.is_empty() && first.as_ref().is_none_or(|first| later < first.later) {
                let likeliest = differing.iter().min_by_key(|(_, holds)| holds);
                first = Some(Overwrite {
                    earlier,
                    later,
                    columns: differing.iter().map(|(name, _)| name.clone()).collect(),
                    likely_key: likeliest
                        .filter(|it| it.1 != Holds::Fraction)
                        .map(|it| it.0.clone()),
                    is_static: false,
                });
            }
        }
        Ok(first)
    }
}

/// Hashes to 128 bits, so that no two of billions of keys are taken for each other.
#[derive(Default)]
struct WideHasher(Vec<u8>);

impl WideHasher {
    fn key(&mut self, key: impl Hash) -> u128 {
        self.0.clear();
        key.hash(self);
        xxh3_128(&self.0)
    }

    /// Never [`UNWRITTEN`].
    fn value(&mut self, value: impl Hash) -> u64 {
        self.key(value) as u64 | 1
    }
}

impl Hasher for WideHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_128(&self.0) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every sequence of four rows, with two keys and two columns that each hold one of two values or none.
    #[test]
    fn the_first_row_that_would_change_a_written_value_is_found() {
        let request = Request::with_own_memory(RUN_BYTES);
        for number in 0..18_u64.pow(4) {
            let row = |at| number / 18_u64.pow(at) % 18;
            let rows = [0, 1, 2, 3].map(|at| (row(at) / 9, [row(at) / 3 % 3, row(at) % 3]));
            let clash = |one: usize, other: usize| {
                let mut pairs = rows[one].1.into_iter().zip(rows[other].1);
                rows[one].0 == rows[other].0 && pairs.any(|(a, b)| a != b && a.min(b) != UNWRITTEN)
            };
            let expected = (0..4).find(|&later| (0..later).any(|earlier| clash(earlier, later)));

            let mut records = Records::new(&request, vec![(String::new(), Holds::Other); 2]);
            (0..).zip(rows).for_each(|(at, (key, values))| records.add(key, at, &values).unwrap());
            let found = records.first_overwrite().unwrap();
            assert_eq!(found.as_ref().map(|it| it.later as usize), expected, "{rows:?}");
            assert!(found.is_none_or(|it| clash(it.earlier as usize, it.later as usize)));
        }
    }
}
