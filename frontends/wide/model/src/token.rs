//! The token that orders partitions: Cassandra's variant of 128-bit Murmur3.

use crate::value::Value;

const MIX_LOW: u64 = 0x87c3_7b91_1142_53d5;
const MIX_HIGH: u64 = 0x4cf5_ad43_2745_937f;

/// The token of a partition key. Drivers compute the same number to route requests and split scans.
pub fn token(partition_key: &[Value]) -> i64 {
    let hash = match partition_key {
        [only] if only.is_empty() => return i64::MIN,
        [only] => murmur3(only),
        parts => {
            let mut joined = Vec::with_capacity(parts.iter().map(|part| part.len() + 3).sum());
            for part in parts {
                joined.extend((part.len() as u16).to_be_bytes());
                joined.extend_from_slice(part);
                joined.push(0);
            }
            murmur3(&joined)
        }
    };
    // The least token marks the start of the ring, and belongs to no key.
    if hash == i64::MIN { i64::MAX } else { hash }
}

fn murmur3(data: &[u8]) -> i64 {
    let scramble_low =
        |word: u64| word.wrapping_mul(MIX_LOW).rotate_left(31).wrapping_mul(MIX_HIGH);
    let scramble_high =
        |word: u64| word.wrapping_mul(MIX_HIGH).rotate_left(33).wrapping_mul(MIX_LOW);
    let (mut low, mut high) = (0_u64, 0_u64);
    let (blocks, tail) = data.as_chunks::<16>();
    for block in blocks {
        let block = u128::from_le_bytes(*block);
        low ^= scramble_low(block as u64);
        low = low.rotate_left(27).wrapping_add(high).wrapping_mul(5).wrapping_add(0x52dc_e729);
        high ^= scramble_high((block >> 64) as u64);
        high = high.rotate_left(31).wrapping_add(low).wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    // Unlike standard Murmur3, Cassandra sign-extends the bytes of the tail.
    let mut words = [0_u64; 2];
    for (position, &byte) in tail.iter().enumerate() {
        words[position / 8] ^= (byte as i8 as u64) << (position % 8 * 8);
    }
    low ^= scramble_low(words[0]) ^ data.len() as u64;
    high ^= scramble_high(words[1]) ^ data.len() as u64;
    low = low.wrapping_add(high);
    high = high.wrapping_add(low);
    avalanche(low).wrapping_add(avalanche(high)) as i64
}

fn avalanche(mut word: u64) -> u64 {
    word = (word ^ (word >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
    word = (word ^ (word >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    word ^ (word >> 33)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value;

    #[test]
    fn tokens_are_those_cassandra_gives() {
        assert_eq!(token(&[value::int(1)]), -4_069_959_284_402_364_209);
        assert_eq!(token(&[value::text("한글")]), 1_496_546_889_234_294_063);
        assert_eq!(token(&[value::text("longer than one block ÿ")]), 2_875_059_834_369_607_046);
        assert_eq!(token(&[value::int(1), value::text("b")]), -5_501_548_057_191_661_197);
    }
}
