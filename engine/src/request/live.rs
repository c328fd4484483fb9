//! The requests that are being answered, for an operator to see and to stop.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Request;
use crate::Engine;

/// What a request asks. The way in that listed it can get its own type back, to show more.
pub trait Text: Any + Display + Send + Sync {}

impl<T: Any + Display + Send + Sync> Text for T {}

/// How a request is shown.
#[derive(Clone)]
pub struct Listing {
    /// The way in that it came by.
    pub origin: &'static str,
    /// What it asks. It is formatted only when somebody looks, and must show no secret.
    pub text: Arc<dyn Text>,
}

/// A request that was being answered when the list was read.
#[derive(Clone)]
#[non_exhaustive]
pub struct LiveRequest {
    /// It counts the requests since the database was opened, from 1.
    pub number: u64,
    /// How it is shown.
    pub listing: Listing,
    /// The request, which names its caller.
    pub request: Request,
}

impl LiveRequest {
    /// How long it has run.
    pub fn running_time(&self) -> Duration {
        self.request.0.activity.as_ref().map_or(Duration::ZERO, |it| it.running_time())
    }

    /// Makes it fail with [`Error::Stopped`](crate::Error::Stopped) at its next check.
    pub fn stop(&self) {
        self.request.0.activity.iter().for_each(|activity| activity.stop());
    }
}

#[derive(Default)]
pub(crate) struct LiveRequests(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    last_number: u64,
    requests: BTreeMap<u64, LiveRequest>,
}

/// Keeps a request in the list.
#[must_use]
pub struct Listed {
    list: Arc<Mutex<List>>,
    number: u64,
}

impl Drop for Listed {
    fn drop(&mut self) {
        // It may hold a whole message, which is freed outside the lock.
        let _removed = self.list.lock().requests.remove(&self.number);
    }
}

impl Engine {
    /// Shows a request that was made by [`Request::until`] among the live ones, until the answer is dropped.
    pub fn list_request(&self, request: &Request, listing: Listing) -> Listed {
        let shared = &self.core.live_requests.0;
        let mut list = shared.lock();
        list.last_number += 1;
        let number = list.last_number;
        list.requests.insert(number, LiveRequest { number, listing, request: request.clone() });
        Listed { list: Arc::clone(shared), number }
    }

    /// The requests that this process is answering, oldest first.
    pub fn live_requests(&self) -> Vec<LiveRequest> {
        self.core.live_requests.0.lock().requests.values().cloned().collect()
    }
}
