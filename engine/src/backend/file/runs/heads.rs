//! Places a key among a run's sections by comparing numbers.
//!
//! An insert does that in every run of its partition. Searching the keys themselves would miss the processor's cache
//! at each step. So of each key only the *head* is kept here: the eight bytes after those that all keys share.

#[derive(Debug)]
pub(super) struct Heads {
    shared_bytes: usize,
    heads: Box<[u64]>,
}

impl Heads {
    /// `keys` are in order, and lie between `first` and `last`.
    pub(super) fn new<'a>(first: &[u8], last: &[u8], keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let shared_bytes = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        Self { shared_bytes, heads: keys.map(|key| head(key, shared_bytes)).collect() }
    }

    /// How many of the keys come before `key`, which lies between the first and the last. `None` if heads cannot tell.
    #[inline]
    pub(super) fn position(&self, key: &[u8]) -> Option<usize> {
        let wanted = head(key, self.shared_bytes);
        let place = self.heads.partition_point(|&head| head < wanted);
        (self.heads.get(place) != Some(&wanted)).then_some(place)
    }
}

#[inline]
fn head(key: &[u8], shared_bytes: usize) -> u64 {
    let rest = key.get(shared_bytes..).unwrap_or_default();
    u64::from_be_bytes(match rest.first_chunk() {
        Some(word) => *word,
        None => std::array::from_fn(|place| rest.get(place).copied().unwrap_or(0)),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn heads_agree_with_the_order_of_keys_or_say_nothing() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut any_key = || {
            let rest = Vec::from_iter((0..random.usize(..14)).map(|_| random.u8(..3) * 127));
            [b"shared by all", &rest[..]].concat()
        };
        let all = Vec::from_iter(BTreeSet::from_iter((0..1000).map(|_| any_key())));
        let keys = Vec::from_iter(all.iter().step_by(10).map(Vec::as_slice));
        let heads = Heads::new(&all[0], &all[all.len() - 1], keys.iter().copied());
        let mut told = 0;
        for wanted in &all {
            if let Some(place) = heads.position(wanted) {
                assert_eq!(place, keys.partition_point(|key| *key < &wanted[..]));
                told += 1;
            }
        }
        assert!(told > all.len() / 2);
    }
}
