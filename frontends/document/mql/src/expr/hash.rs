//! MongoDB's 64-bit hash of a value, as `$toHashedIndexKey` gives it.

use dec::Rounding;
use md5::{Digest, Md5};

use crate::value::{Decimal, Rank, Value};

const SEED: i32 = 0;
/// The class of the element that closes a document.
const END: i32 = 0;

pub(super) fn of(value: &Value) -> i64 {
    let mut input = SEED.to_le_bytes().to_vec();
    append(None, value, &mut input);
    Md5::digest(input).first_chunk().copied().map_or(0, i64::from_le_bytes)
}

fn append(name: Option<&str>, value: &Value, input: &mut Vec<u8>) {
    input.extend(class(value.rank()).to_le_bytes());
    input.extend(name.into_iter().flat_map(|name| name.bytes().chain([0])));
    match value {
        Value::Doc(doc) => doc.iter().for_each(|(name, field)| append(Some(&name), &field, input)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                append(Some(&index.to_string()), item, input);
            }
        }
        Value::Decimal(number) => {
            let nearest = Decimal::from(*number).round(0, Rounding::HalfEven).to_i64();
            input.extend(nearest.unwrap_or(i64::MIN).to_le_bytes());
        }
        _ if value.is_number() => input.extend(value.truncated().unwrap_or(i64::MIN).to_le_bytes()),
        _ => value.write_body(input),
    }
    if matches!(value, Value::Doc(_) | Value::Array(_)) {
        input.extend(END.to_le_bytes());
    }
}

/// MongoDB's own numbers for the classes of types.
fn class(rank: Rank) -> i32 {
    match rank {
        Rank::MinKey => -1,
        Rank::Undefined => 0,
        Rank::Null => 5,
        Rank::Number => 10,
        Rank::String => 15,
        Rank::Doc => 20,
        Rank::Array => 25,
        Rank::Binary => 30,
        Rank::ObjectId => 35,
        Rank::Bool => 40,
        Rank::Date => 45,
        Rank::Timestamp => 47,
        Rank::Regex => 50,
        Rank::DbPointer => 55,
        Rank::Code => 60,
        Rank::CodeWithScope => 65,
        Rank::MaxKey => 127,
    }
}
