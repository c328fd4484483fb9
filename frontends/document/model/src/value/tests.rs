use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Collation, code, doc};

fn decimal(text: &str) -> Value {
    Decimal::parse(text).unwrap().into()
}

/// Numbers that crowd around the points where one kind stops representing another.
fn any_number() -> impl Strategy<Value = Value> {
    let edges = vec![0, 1, -1, 255, -256, 1 << 53, -(1 << 53), i64::MAX, i64::MIN];
    let near =
        (prop::sample::select(edges), -2i64..3).prop_map(|(edge, step)| edge.saturating_add(step));
    let fractions = vec!["", ".0", ".1", ".5", ".50000000000001", "E-6100", "E+6000"];
    prop_oneof![
        near.clone().prop_map(Value::count),
        (near.clone(), 0..3)
            .prop_map(|(whole, part)| Value::Double(whole as f64 + [0.0, 0.1, 0.5][part as usize])),
        (near, prop::sample::select(fractions))
            .prop_map(|(whole, rest)| decimal(&format!("{whole}{rest}"))),
        prop::num::f64::ANY.prop_map(Value::Double),
        prop::sample::select(vec!["NaN", "Infinity", "-Infinity", "-0"]).prop_map(decimal),
    ]
}

fn any_value() -> impl Strategy<Value = Value> {
    let bytes = || prop::collection::vec(0u8..4, 0..3);
    let scalar = prop_oneof![
        4 => any_number(),
        1 => bytes().prop_map(|bytes| String::from_utf8(bytes).unwrap().into()),
        1 => (0u8..2, bytes()).prop_map(|(subtype, bytes)| Value::Binary(subtype, bytes.into())),
        1 => (-300i64..300).prop_map(Value::Date),
        1 => prop::sample::select(vec![Value::Null, Value::MinKey, Value::MaxKey, true.into(), false.into()]),
    ];
    scalar.prop_recursive(2, 6, 3, |inner| {
        let field = (prop::sample::select(vec!["", "a", "ab"]).prop_map(Text::from), inner.clone());
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            prop::collection::vec(field, 0..3).prop_map(|fields| Doc::merging(fields).into()),
        ]
    })
}

fn assert_keys_agree(left: &Value, right: &Value) {
    let key = |value| key::encode(value, &Collation::SIMPLE);
    assert_eq!(key(left).cmp(&key(right)), left.compare(right, &Collation::SIMPLE));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn keys_sort_like_their_values(left in any_value(), right in any_value()) {
        assert_keys_agree(&left, &right);
    }

    #[test]
    fn numbers_of_every_kind_interleave(left in any_number(), right in any_number()) {
        assert_keys_agree(&left, &right);
    }

    #[test]
    fn encoding_agrees_with_the_bson_crate(value in any_value()) {
        let doc = doc! { "value": value };
        prop_assert_eq!(doc.to_document().unwrap().to_vec().unwrap(), doc.to_vec());
        prop_assert_eq!(doc.size(), doc.to_vec().len());
        let decoded = Doc::from_bytes(doc.to_bytes()).unwrap().get("value");
        prop_assert_eq!(doc! { "value": decoded }, doc);
    }

    #[test]
    fn a_borrowed_value_reads_as_the_owned_one(value in any_value(), name in "[a-z]{0,20}") {
        let stored = Doc::from_fields(vec![(name.clone().into(), value.clone())]).with("Z", 1).to_vec();
        let raw = RawValue::document(&stored).get(&name);
        prop_assert_eq!(doc! { "value": raw.to_value() }, doc! { "value": value.clone() });
        let (mut key, mut written, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        raw.append_key(&Collation::SIMPLE, &mut key);
        prop_assert_eq!(key, key::encode(&value, &Collation::SIMPLE));
        raw.write(&mut written);
        value.write(&mut expected);
        prop_assert_eq!(&written, &expected);
        Value::Int(7).write(&mut written);
        let mut unread = &written[..];
        RawValue::read(&mut unread);
        prop_assert_eq!(RawValue::read(&mut unread).to_value(), Value::Int(7));
    }

    #[test]
    fn damaged_bytes_are_refused_or_readable(value in any_value(), place: usize, byte: u8) {
        let mut bytes = doc! { "value": value }.to_vec();
        let place = place % bytes.len();
        bytes[place] = byte;
        if let Ok(doc) = Doc::from_bytes(bytes.into()) {
            prop_assert_eq!(Doc::from_fields(doc.clone().into_fields()).len(), doc.len());
        }
    }
}

#[test]
fn a_value_and_its_absence_take_forty_bytes() {
    assert_eq!([size_of::<Value>(), size_of::<Option<Value>>()], [40, 40]);
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let nested = |levels| (1..levels).fold(Doc::new(), |inner, _| doc! { "a": inner });
    assert!(Doc::from_bytes(nested(MAX_DEPTH).to_bytes()).is_ok());
    assert_eq!(
        Doc::from_bytes(nested(MAX_DEPTH + 1).to_bytes()).unwrap_err().code(),
        code::OVERFLOW
    );
}

#[test]
fn a_zero_byte_in_a_name_cannot_break_a_document() {
    let doc = Doc::from_fields(vec![("a\0b".into(), "c\0d".into())]);
    let read = Doc::from_bytes(doc.to_vec().into()).unwrap();
    assert_eq!((read.size(), read.get("a\x1ab")), (doc.size(), "c\0d".into()));
}
