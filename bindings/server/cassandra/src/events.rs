//! Telling clients of changes to the schema.
//!
//! Each listener has a queue and a thread of its own, so one that has stopped reading delays nobody.

use std::io;
use std::sync::{Arc, Weak};

use crossbeam::channel::{self, Sender};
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
    queue: Sender<Arc<SchemaChange>>,
    outbox: Arc<Outbox>,
}

impl Listeners {
    pub(crate) fn add(
        &self,
        host: &Arc<Host>,
        identity: &Identity,
        outbox: &Arc<Outbox>,
    ) -> io::Result<Arc<Listener>> {
        let (queue, changes) = channel::bounded(MOST_WAITING);
        let listener = Arc::new(Listener { queue, outbox: outbox.clone() });
        let (host, identity, outbox) = (host.clone(), identity.clone(), outbox.clone());
        std::thread::Builder::new().name("cql events".into()).spawn(move || {
            for change in changes.iter().filter(|change| may_hear(&host, &identity, change)) {
                outbox.send(frame::EVENT_STREAM, &response::schema_event(&change));
            }
        })?;
        let mut all = self.0.lock();
        all.retain(|known| known.strong_count() > 0);
        all.push(Arc::downgrade(&listener));
        Ok(listener)
    }

    pub(crate) fn announce(&self, change: &SchemaChange) {
        let change = Arc::new(change.clone());
        for listener in self.0.lock().iter().filter_map(Weak::upgrade) {
            if listener.queue.try_send(change.clone()).is_err() {
                listener.outbox.close();
            }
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
