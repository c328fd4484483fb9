//! What an index entry records beside its keys, so that a query can rebuild its fields without the document.
//!
//! A [key](crate::value::key) loses what makes no difference to order: `7`, `7.0` and `Long(7)` have one key, and so have
//! null and a missing field. Nor does an entry tell in which order its document has the fields. So the entry's
//! [note](trefoil_engine::index::with_note) has a byte for each field, and a last one for the `_id` in the record's key:
//!
//! ```text
//!  bits 7 to 2    the field's rank in the document's order, XOR its number in the index
//!  bits 1 and 0   its type:   0 the usual one for its key   1 the other   2 a whole double   3 not recorded
//! ```
//!
//! | Key | Usual | Other |
//! |---|---|---|
//! | a whole number | the narrower of int and long | a long that an int could hold |
//! | null | missing | null |
//!
//! Zeros at the end are left out, so most entries have no note. What is not recorded is read from the document:
//! decimals, symbols, NaN and -0.0. So are the values that their keys do not give back. A field that is in an array has
//! no bits, since its index is then multikey, and is not asked for it.

use super::IndexDefinition;
use crate::tuples::Tuples;
use crate::value::{Rank, key};
use crate::{Collation, Doc, Path, Text, Value};

const USUAL: u8 = 0;
const OTHER: u8 = 1;
const WHOLE_DOUBLE: u8 = 2;
const NOT_RECORDED: u8 = 3;
const TYPE_MASK: u8 = 0b11;
const RANK_SHIFT: u8 = 2;

/// The value that has this key, as field `number` of an entry with this note, if the two tell it exactly.
pub fn value(key: &[u8], collation: &Collation, note: &[u8], number: usize) -> Option<Value> {
    if key.first() == Some(&(Rank::String as u8)) && !collation.is_simple() {
        return None;
    }
    match (note.get(number).map_or(USUAL, |byte| byte & TYPE_MASK), key::decode_scalar(key)?) {
        (USUAL, Value::Long(whole)) => Some(Value::count(whole)),
        (USUAL, Value::Null) => Some(Value::Missing),
        (WHOLE_DOUBLE, Value::Long(whole)) => Some(Value::Double(whole as f64)),
        (USUAL | OTHER | WHOLE_DOUBLE, value) => Some(value),
        _ => None,
    }
}

/// Sorts the fields of an entry as their document has them, but for `_id`, which is the first.
pub fn rank(note: &[u8], number: usize) -> usize {
    number ^ note.get(number).map_or(0, |byte| usize::from(byte >> RANK_SHIFT))
}

/// The note that all of a document's entries have.
pub(super) fn of(index: &IndexDefinition, doc: &Doc, tuples: &Tuples) -> Vec<u8> {
    let Some(values) = tuples.rows.first().filter(|_| index.has_type_bits) else {
        return Vec::new();
    };
    let id_bits = match doc.first() {
        Some((name, id)) if name == "_id" => type_of(&id),
        _ => NOT_RECORDED,
    };
    let mut note = Vec::new();
    let mut set = |number: usize, bits: u8| {
        if bits != 0 {
            note.resize(note.len().max(number + 1), 0);
            note[number] |= bits;
        }
    };
    let is_in_array = |number: usize| tuples.through_arrays >> number & 1 == 1;
    set(values.len(), id_bits);
    for (number, (field, value)) in index.fields.iter().zip(values).enumerate() {
        // A projection keeps the documents on the way to a missing value, and the entry does not tell of them.
        let is_cut_short = value.is_missing() && field.path.parts().len() > 1;
        let bits = match field.path.as_str() {
            "_id" => id_bits,
            _ if is_in_array(number) => 0,
            _ if is_cut_short => NOT_RECORDED,
            _ => type_of(value),
        };
        set(number, bits);
    }

    let ranked = index.fields.iter().enumerate().filter(|(number, field)| {
        !values[*number].is_missing() && !is_in_array(*number) && field.path.as_str() != "_id"
    });
    let precedes = |left: &Path, right: &Path| precedes(doc, left.parts(), right.parts());
    if !ranked.clone().is_sorted_by(|left, right| !precedes(&right.1.path, &left.1.path)) {
        for (number, field) in ranked.clone() {
            let rank = ranked.clone().filter(|other| precedes(&other.1.path, &field.path)).count();
            set(number, ((rank ^ number) as u8) << RANK_SHIFT);
        }
    }
    note
}

/// Whether two documents have the same indexed top-level fields, in all that keys and type bits tell.
pub(super) fn are_alike(old: &Doc, new: &Doc, is_indexed: impl Fn(&[u8]) -> bool) -> bool {
    let mut others = new.select(&is_indexed);
    let is_alike = |(name, value)| {
        // Zeros of either sign are equal.
        others.next().is_some_and(|other| {
            other.0 == name && other.1 == value && type_of(&other.1) == type_of(&value)
        })
    };
    old.select(&is_indexed).all(is_alike)
        && others.next().is_none()
        && (old.names().next() == Some("_id")) == (new.names().next() == Some("_id"))
}

fn type_of(value: &Value) -> u8 {
    match *value {
        Value::Null => OTHER,
        Value::Long(whole) if i32::try_from(whole).is_ok() => OTHER,
        Value::Double(number) if number.is_nan() || number == 0.0 && number.is_sign_negative() => {
            NOT_RECORDED
        }
        Value::Double(number) if number.fract() == 0.0 => WHOLE_DOUBLE,
        Value::Decimal(_) | Value::Symbol(_) => NOT_RECORDED,
        _ => USUAL,
    }
}

/// Whether a document has the field at `left` before the one at `right`.
fn precedes(doc: &Doc, left: &[Text], right: &[Text]) -> bool {
    let ([first, left @ ..], [second, right @ ..]) = (left, right) else {
        return left.len() < right.len();
    };
    if first == second {
        return doc.get(first).as_doc().is_some_and(|inner| precedes(inner, left, right));
    }
    doc.names().find(|name| *name == &**first || *name == &**second) == Some(&**first)
}
