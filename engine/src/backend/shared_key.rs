//! A key as the write buffer, the conflict history and the overlay hold it.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// With its length and the variant, this makes 48 bytes.
const INLINE_BYTES: usize = 46;

/// Most keys are short and lie inline, so searching a map of them follows half as many pointers.
#[derive(Debug, Clone)]
pub(crate) enum SharedKey {
    Short(u8, [u8; INLINE_BYTES]),
    Long(Arc<[u8]>),
}

impl From<&[u8]> for SharedKey {
    fn from(key: &[u8]) -> Self {
        let mut inline = [0; INLINE_BYTES];
        match inline.get_mut(..key.len()) {
            Some(place) => place.copy_from_slice(key),
            None => return Self::Long(key.into()),
        }
        Self::Short(key.len() as u8, inline)
    }
}

impl SharedKey {
    /// What it takes beside itself.
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Short(..) => 0,
            Self::Long(bytes) => bytes.len(),
        }
    }
}

impl Deref for SharedKey {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(length, bytes) => &bytes[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for SharedKey {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for SharedKey {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for SharedKey {}

impl PartialOrd for SharedKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for SharedKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (Self::Short(our_length, ours), Self::Short(their_length, theirs)) = (self, other)
        else {
            return (**self).cmp(other);
        };
        // The padding is zeros, so whole words compare as the keys do, with no call of `memcmp`.
        let words = ours.as_chunks().0.iter().zip(theirs.as_chunks().0);
        match words
            .map(|(a, b)| (u64::from_be_bytes(*a), u64::from_be_bytes(*b)))
            .find(|(a, b)| a != b)
        {
            Some((a, b)) => a.cmp(&b),
            None => ours.cmp(theirs).then(our_length.cmp(their_length)),
        }
    }
}

impl Hash for SharedKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_compare_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let common = Vec::from_iter((0..random.usize(..50)).map(|_| random.u8(..2)));
            let [a, b] = [(); 2].map(|()| {
                let ending = (0..random.usize(..4)).map(|_| random.u8(..2) * 255);
                Vec::from_iter(common.iter().copied().chain(ending))
            });
            assert_eq!(SharedKey::from(&*a).cmp(&SharedKey::from(&*b)), a.cmp(&b));
        }
    }
}
