//! Telling clients of changes to the schema and to the servers, which the [watcher](crate::watcher) finds.
//!
//! Each listener has a queue of its own, which a thread of the pool empties, so one that has stopped reading delays nobody.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use trefoil_net::{Host, Protocol};
use trefoil_session::access::{Identity, Model};
use trefoil_session::wide::{Node, SchemaChange};

use crate::outbox::Outbox;
use crate::{frame, response};

/// A listener that falls this far behind is closed. Its driver connects again and reads the schema afresh.
const MOST_WAITING: usize = 1024;
pub(crate) const SCHEMA_CHANGE: &str = "SCHEMA_CHANGE";
const TOPOLOGY_CHANGE: &str = "TOPOLOGY_CHANGE";
const STATUS_CHANGE: &str = "STATUS_CHANGE";

#[derive(Clone)]
enum Event {
    Schema(Arc<SchemaChange>),
    /// Its kind, what has happened, and to which server.
    Node(&'static str, &'static str, SocketAddr),
}

#[derive(Default)]
pub(crate) struct Listeners(Mutex<Vec<Weak<Listener>>>);

/// A connection hears of changes for as long as it holds this.
pub(crate) struct Listener {
    identity: Identity,
    outbox: Arc<Outbox>,
    /// The address by which its client knows this server.
    reached: SocketAddr,
    /// The kinds of event that it has asked for.
    kinds: Mutex<Vec<&'static str>>,
    /// The first stays until it has been sent, so a thread is at work whenever there is one.
    queue: Mutex<VecDeque<Event>>,
}

impl Listeners {
    pub(crate) fn add(
        &self,
        identity: &Identity,
        outbox: &Arc<Outbox>,
        reached: SocketAddr,
    ) -> Arc<Listener> {
        let (identity, outbox, (kinds, queue)) =
            (identity.clone(), outbox.clone(), Default::default());
        let listener = Arc::new(Listener { identity, outbox, reached, kinds, queue });
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|known| known.strong_count() > 0);
        }
        all.push(Arc::downgrade(&listener));
        listener
    }

    fn all(&self) -> Vec<Arc<Listener>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn any_wants_schema(&self) -> bool {
        self.0.lock().iter().filter_map(Weak::upgrade).any(|it| it.wants(SCHEMA_CHANGE))
    }

    pub(crate) fn announce_schema(&self, host: &Arc<Host>, changes: Vec<SchemaChange>) {
        for change in changes.into_iter().map(Arc::new) {
            self.all().iter().for_each(|it| it.tell(host, Event::Schema(change.clone())));
        }
    }

    /// A driver sees for itself that a server is down.
    pub(crate) fn announce_nodes(&self, host: &Arc<Host>, before: &[Node], now: &[Node]) {
        if before.len() == now.len() && now.iter().all(|node| before.contains(node)) {
            return;
        }
        for listener in self.all() {
            let [before, now] = [before, now].map(|it| Node::seen_from(it, listener.reached));
            for &address in before.keys().filter(|address| !now.contains_key(address)) {
                listener.tell(host, Event::Node(TOPOLOGY_CHANGE, "REMOVED_NODE", address));
            }
            for (&address, node) in &now {
                let earlier = before.get(&address);
                if earlier.is_none() {
                    listener.tell(host, Event::Node(TOPOLOGY_CHANGE, "NEW_NODE", address));
                }
                if earlier.is_none_or(|earlier| earlier.instance != node.instance) {
                    listener.tell(host, Event::Node(STATUS_CHANGE, "UP", address));
                }
            }
        }
    }
}

impl Listener {
    pub(crate) fn register(&self, asked: &[String]) {
        let mut kinds = self.kinds.lock();
        *kinds = Vec::from_iter(
            [SCHEMA_CHANGE, TOPOLOGY_CHANGE, STATUS_CHANGE]
                .into_iter()
                .filter(|kind| kinds.contains(kind) || asked.iter().any(|asked| asked == kind)),
        );
    }

    fn wants(&self, kind: &'static str) -> bool {
        self.kinds.lock().contains(&kind)
    }

    fn tell(self: &Arc<Self>, host: &Arc<Host>, event: Event) {
        if !self.wants(if let Event::Node(kind, ..) = event { kind } else { SCHEMA_CHANGE }) {
            return;
        }
        let mut queue = self.queue.lock();
        if queue.len() == MOST_WAITING {
            return self.outbox.close();
        }
        queue.push_back(event);
        if queue.len() == 1 {
            let (listener, shared) = (self.clone(), host.clone());
            host.spawn(move || listener.deliver(&shared));
        }
    }

    fn deliver(&self, host: &Host) {
        let mut next = self.queue.lock().front().cloned();
        while let Some(event) = next {
            let response = match event {
                Event::Schema(change) => {
                    may_hear(host, &self.identity, &change).then(|| response::schema_event(&change))
                }
                Event::Node(kind, change, address) => {
                    Some(response::node_event(kind, change, address))
                }
            };
            response.iter().for_each(|response| self.outbox.send(frame::EVENT_STREAM, response));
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
