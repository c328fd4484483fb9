//! What lets any record be deleted.
//!
//! By small writes, or by the build of an index, a record can get more entries than a transaction may
//! write. They must go with it in one commit, since readers trust them. So the entries that one record
//! gives up do not count towards the limit. It is only one, to keep a transaction's memory bounded.

/// Fewer entries fit in any transaction, however many indexes there are.
pub(super) const FEWEST_ENTRIES: usize = 64;

#[derive(Default)]
pub(crate) struct Exemption {
    /// The record that last gave up entries, and what they take.
    latest: (Vec<u8>, usize),
    largest_bytes: usize,
}

impl Exemption {
    pub(crate) fn add(&mut self, record: &[u8], bytes: usize) {
        if self.latest.0 != record {
            self.latest = (record.to_vec(), 0);
        }
        self.latest.1 += bytes;
        self.largest_bytes = self.largest_bytes.max(self.latest.1);
    }

    /// By how much the transaction may pass its limit.
    pub(crate) fn bytes(&self) -> usize {
        self.largest_bytes
    }
}
