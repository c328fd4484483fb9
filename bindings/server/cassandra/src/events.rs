//! Telling clients of changes to the schema.
//!
//! Each listener has a queue of its own, which a thread of the pool empties, so one that has stopped reading delays nobody.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use trefoil_net::{Host, Protocol};
use trefoil_session::access::{Identity, Model};
use trefoil_session::wide::SchemaChange;

use crate::outbox::Outbox;
use crate::{frame, response};

/// A listener that falls this far behind is closed. Its driver connects again and reads the schema afresh.
const MOST_WAITING: usize = 1024;

#[derive(Default)]
pub(crate) struct Listeners(Mutex<Vec<Weak<Listener>>>);

/// A connection hears of changes for as long as it holds this.
pub(crate) struct Listener {
    identity: Identity,
    outbox: Arc<Outbox>,
    /// The first stays until it has been sent, so a thread is at work whenever there is one.
    queue: Mutex<VecDeque<Arc<SchemaChange>>>,
}

impl Listeners {
    pub(crate) fn add(&self, identity: &Identity, outbox: &Arc<Outbox>) -> Arc<Listener> {
        let (identity, outbox) = (identity.clone(), outbox.clone());
        let listener = Arc::new(Listener { identity, outbox, queue: Mutex::default() });
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|known| known.strong_count() > 0);
        }
        all.push(Arc::downgrade(&listener));
        listener
    }

    pub(crate) fn announce(&self, host: &Arc<Host>, change: &SchemaChange) {
        let change = Arc::new(change.clone());
        for listener in self.0.lock().iter().filter_map(Weak::upgrade) {
            let mut queue = listener.queue.lock();
            if queue.len() == MOST_WAITING {
                listener.outbox.close();
                continue;
            }
            queue.push_back(change.clone());
            if queue.len() == 1 {
                let (listener, shared) = (listener.clone(), host.clone());
                host.spawn(move || listener.deliver(&shared));
            }
        }
    }
}

impl Listener {
    fn deliver(&self, host: &Host) {
        let mut next = self.queue.lock().front().cloned();
        while let Some(change) = next {
            if may_hear(host, &self.identity, &change) {
                self.outbox.send(frame::EVENT_STREAM, &response::schema_event(&change));
            }
            let mut queue = self.queue.lock();
            queue.pop_front();
            next = queue.front().cloned();
        }
    }
}

fn may_hear(host: &Host, identity: &Identity, change: &SchemaChange) -> bool {
    let table = change.name.as_deref().filter(|_| change.target == "TABLE");
    let place: Vec<&str> =
        [Model::Wide.place(), &change.keyspace].into_iter().chain(table).collect();
    let session = host.admit(Protocol::Cql, &host.session, identity).ok().flatten();
    session.is_some_and(|session| session.scope().caller().is_none_or(|caller| caller.sees(&place)))
}
