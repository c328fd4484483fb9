//! What loading a file or a data frame needs beyond an ordinary write.

use std::borrow::Cow;
use std::hash::Hash;

use crate::batch::NOW;
use crate::{Batch, Bucket, Error, FieldValue, Point, Rejection, RejectionCause, Result, Store};

impl Store {
    /// Like [`Store::write`], but passes over the points that are past the bucket's retention, and
    /// reports them. An export of a bucket has some by the time that it is read.
    pub fn write_retained(&self, bucket: &Bucket, batch: &Batch) -> Result<Option<Rejection>> {
        let (mut rest, mut passed_over) = (Cow::Borrowed(batch), None);
        // More may expire between two tries.
        loop {
            let rejection = match self.write(bucket, &rest) {
                Err(Error::Rejected(rejection)) => rejection,
                outcome => return outcome.map(|()| passed_over),
            };
            let before = rest.len();
            if let RejectionCause::Expired { retained, .. } = rejection.cause {
                rest.to_mut().rows.retain(|row| row.time == NOW || retained.contains(row.time));
            }
            if rest.len() == before {
                return Err(rejection.into());
            }
            passed_over.get_or_insert(rejection).dropped = batch.len() - rest.len();
        }
    }
}

impl Point {
    /// What a point that overwrites this one shares with it, if it gives its tags in the same order.
    pub fn series_and_time(&self) -> impl Hash {
        (&self.measurement, &self.tags, self.time)
    }

    /// Its fields, in the order that they were added.
    pub fn field_values(&self) -> &[(String, FieldValue)] {
        &self.fields
    }
}
