//! The background work that is failing now, for `/health`, the metrics and the log.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::{Engine, ObjectId};

/// The latest failure of each job on each object, until the job succeeds there.
#[derive(Default)]
pub(crate) struct Failures(Mutex<BTreeMap<(&'static str, ObjectId), String>>);

impl Failures {
    /// Nothing is left to fail on an object that is gone.
    pub(crate) fn forget(&self, gone: ObjectId) {
        self.0.lock().retain(|(_, object), _| *object != gone);
    }
}

impl Engine {
    /// Records how a job's latest try on `object` went: `None` if it worked. A job that carries on
    /// with its other objects after a failure reports it here. Only a change is logged.
    pub fn report_job(&self, job: &'static str, object: ObjectId, failure: Option<String>) {
        let mut failures = self.core.scheduler.failures.0.lock();
        let Some(failure) = failure else {
            if failures.remove(&(job, object)).is_some() {
                tracing::info!(job, object = object.0, "a background job works again");
            }
            return;
        };
        if failures.insert((job, object), failure.clone()).as_ref() != Some(&failure) {
            tracing::error!(
                job,
                object = object.0,
                failure,
                "a background job failed, and will be tried again"
            );
        }
    }

    /// Each job, and the number of objects that it is failing on.
    pub fn job_failures(&self) -> BTreeMap<&'static str, usize> {
        let scheduler = &self.core.scheduler;
        let mut counts: BTreeMap<_, _> =
            scheduler.slots.iter().map(|slot| (slot.name, 0)).collect();
        for (job, _) in scheduler.failures.0.lock().keys() {
            *counts.entry(job).or_default() += 1;
        }
        counts
    }
}
