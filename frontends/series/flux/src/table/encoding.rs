//! Cells as bytes that sort as the cell does and begin no other's, so cells in a row make a sort key.

use super::{Cell, GroupKey, Kind};

const SIGN: u64 = 1 << 63;
const KINDS: [Kind; 7] =
    [Kind::Null, Kind::Bool, Kind::Int, Kind::UInt, Kind::Float, Kind::String, Kind::Time];

impl Cell {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.kind() as u8);
        let word = self.word();
        let ordered = match self {
            Self::Null => return,
            Self::String(text) => {
                // UTF-8 never has the byte 255, so each byte can be raised above the 0 that ends the string.
                return out.extend(text.bytes().map(|byte| byte + 1).chain([0]));
            }
            Self::Bool(_) | Self::UInt(_) => word,
            Self::Float(_) if word & SIGN != 0 => !word,
            Self::Float(_) | Self::Int(_) | Self::Time(_) => word ^ SIGN,
        };
        out.extend_from_slice(&ordered.to_be_bytes());
    }

    /// Greater cells come first, but after null.
    pub(crate) fn encode_descending(&self, out: &mut Vec<u8>) {
        let start = out.len();
        self.encode(out);
        if !self.is_null() {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    pub(super) fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let kind = *KINDS.get(usize::from(*bytes.split_off_first()?))?;
        if kind == Kind::Null {
            return Some(Self::Null);
        }
        if kind == Kind::String {
            let text = bytes.split_off(..=bytes.iter().position(|&byte| byte == 0)?)?;
            let text = text.split_last()?.1.iter().map(|byte| byte - 1).collect();
            return Some(Self::String(String::from_utf8(text).ok()?.into()));
        }
        let ordered = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
        let word = match kind {
            Kind::Bool | Kind::UInt => ordered,
            Kind::Float if ordered & SIGN == 0 => !ordered,
            _ => ordered ^ SIGN,
        };
        Some(Self::from_word(kind, word))
    }
}

/// Bytes that sort as the key does, and begin no other key's.
pub(crate) fn encode_key(key: &GroupKey) -> Vec<u8> {
    let mut out = Vec::new();
    for (name, cell) in key {
        Cell::String(name.clone()).encode(&mut out);
        cell.encode(&mut out);
    }
    Cell::Null.encode(&mut out);
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_cell() -> impl Strategy<Value = Cell> {
        prop_oneof![
            Just(Cell::Null),
            any::<bool>().prop_map(Cell::Bool),
            any::<i64>().prop_map(Cell::Int),
            any::<i64>().prop_map(Cell::Time),
            any::<u64>().prop_map(Cell::UInt),
            any::<u64>().prop_map(|bits| Cell::Float(f64::from_bits(bits))),
            "[\\x00a\u{10ffff}]{0,3}".prop_map(|text| Cell::from(&*text)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn cells_come_back_and_their_bytes_sort_as_they_do(
            left in [any_cell(), any_cell()],
            right in [any_cell(), any_cell()],
        ) {
            let bytes = |cells: &[Cell; 2]| {
                let mut out = Vec::new();
                cells.iter().for_each(|cell| cell.encode(&mut out));
                out
            };
            prop_assert_eq!(bytes(&left).cmp(&bytes(&right)), left.cmp(&right));
            let mut rest = &bytes(&left)[..];
            prop_assert_eq!([(); 2].map(|()| Cell::decode(&mut rest).unwrap()), left.clone());
        }
    }
}
