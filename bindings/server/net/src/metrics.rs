//! What a server counts, in the form that Prometheus reads.

use prometheus_client::encoding::text::encode;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::registry::Registry;

use crate::{Host, Protocol};

/// The figures of one protocol.
pub(crate) struct Counts {
    pub(crate) connections: Gauge,
    pub(crate) refused_connections: Counter,
    pub(crate) failed_logins: Counter,
    pub(crate) failed_requests: Counter,
    pub(crate) slow_requests: Counter,
    pub(crate) seconds: Histogram,
}

impl Default for Counts {
    fn default() -> Self {
        Self {
            connections: Gauge::default(),
            refused_connections: Counter::default(),
            failed_logins: Counter::default(),
            failed_requests: Counter::default(),
            slow_requests: Counter::default(),
            seconds: Histogram::new(exponential_buckets(0.000_125, 4.0, 10)),
        }
    }
}

impl Host {
    /// The media type of [`Host::metrics`].
    pub const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    /// The server's and the engine's figures as they are now.
    pub fn metrics(&self) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("trefoil");
        let mut counters = |name, help, pick: fn(&Counts) -> &Counter| {
            registry.register(name, help, self.by_protocol(|counts| pick(counts).clone()));
        };
        counters("refused_connections", "Connections past the limit", |it| &it.refused_connections);
        counters("failed_logins", "Wrong passwords and tokens", |it| &it.failed_logins);
        counters("failed_requests", "Requests answered with an error", |it| &it.failed_requests);
        counters("slow_requests", "Requests logged as slow", |it| &it.slow_requests);
        registry.register(
            "connections",
            "Open connections",
            self.by_protocol(|it| it.connections.clone()),
        );
        registry.register(
            "request_seconds",
            "Time to answer a request",
            self.by_protocol(|it| it.seconds.clone()),
        );

        let engine = self.session.scope().engine().statistics();
        for (name, help, count) in [
            ("commits", "Transactions that wrote something", engine.commits),
            ("conflicts", "Attempts that lost to another writer", engine.conflicts),
            ("checkpoints", "Moves of recent commits into the file", engine.checkpoints),
        ] {
            registry.register(name, help, ConstCounter::new(count));
        }
        for (name, help, level) in [
            ("open_snapshots", "Open transactions and cursors", engine.open_snapshots),
            ("reserved_memory_bytes", "Memory that requests hold", engine.reserved_memory_bytes),
            ("file_bytes", "Size of the database file", engine.file_bytes),
            ("log_bytes", "Size of the log", engine.log_bytes),
            ("full", "1 while writes are refused for lack of space", engine.is_full.into()),
            ("read_only", "1 after a failure has stopped writes", engine.is_read_only.into()),
        ] {
            registry.register(name, help, ConstGauge::new(level as i64));
        }
        let is_standby = i64::from(self.session.scope().engine().is_standby());
        registry.register("standby", "1 until a standby is promoted", ConstGauge::new(is_standby));
        if let Some(archive) = self.session.scope().engine().replication() {
            let lag = ConstGauge::new(archive.lag.as_secs_f64());
            registry.register(
                "archive_lag_seconds",
                "How far the archive or the standby is behind",
                lag,
            );
            for (name, help, level) in [
                ("archive_unsent_bytes", "Commits that wait to be sent", archive.unsent_bytes),
                (
                    "archive_failing",
                    "1 while the archive cannot be written or followed",
                    archive.is_failing.into(),
                ),
            ] {
                registry.register(name, help, ConstGauge::new(level as i64));
            }
            registry.register(
                "archive_gaps",
                "Fresh starts from a base copy",
                ConstCounter::new(archive.gaps),
            );
        }
        let failing = Family::<_, Gauge>::default();
        for (job, objects) in self.session.scope().engine().job_failures() {
            failing.get_or_create(&[("work", job)]).set(objects as i64);
        }
        registry.register("failing_objects", "Objects that a background job fails on", failing);
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }

    fn by_protocol<M>(&self, pick: impl Fn(&Counts) -> M) -> ByProtocol<M> {
        ByProtocol(Protocol::ALL.map(|protocol| (protocol, pick(self.counts(protocol)))))
    }
}

/// One metric for each protocol. A `Family` would cost every request a lookup of its label.
#[derive(Debug)]
struct ByProtocol<M>([(Protocol, M); 3]);

impl<M: EncodeMetric + TypedMetric> EncodeMetric for ByProtocol<M> {
    fn encode(&self, mut encoder: MetricEncoder) -> std::fmt::Result {
        self.0.iter().try_for_each(|(protocol, metric)| {
            metric.encode(encoder.encode_family(&[("protocol", protocol.name())])?)
        })
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }
}
