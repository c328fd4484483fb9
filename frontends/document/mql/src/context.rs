//! What all parts of one operation share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::expr::{self, Expr};
use crate::{Collation, Doc, Result, code, ensure};

pub(crate) const DEFAULT_MEMORY_LIMIT: usize = 100 << 20;

/// The setting of one operation. Cloning is cheap.
#[derive(Clone)]
pub struct Context {
    /// How strings compare.
    pub collation: Collation,
    /// `$$NOW`, in milliseconds since 1970.
    pub now: i64,
    /// The values of `let` variables. Parsing puts them into expressions as constants.
    pub variables: Doc,
    /// The bytes that one sort or group may hold before it spills to disk.
    pub memory_limit: usize,
    /// Whether spilling is allowed.
    pub allow_disk_use: bool,
    /// The limit on the operation's running time.
    pub deadline: Option<Arc<Deadline>>,
}

impl Context {
    /// A context at the given time, with the simple collation and no time limit.
    pub fn at(now: i64) -> Self {
        Self {
            collation: Collation::SIMPLE,
            now,
            variables: Doc::new(),
            memory_limit: DEFAULT_MEMORY_LIMIT,
            allow_disk_use: true,
            deadline: None,
        }
    }

    /// Evaluates the expressions of a `let` option and makes them variables.
    pub fn bind(&mut self, definitions: &Doc) -> Result<()> {
        for (name, definition) in definitions.iter() {
            expr::check_variable_name(&name)?;
            let value = Expr::parse(&definition, self)?.evaluate(&Doc::new(), self)?;
            self.define(name, value);
        }
        Ok(())
    }

    /// Defines one variable. Each is boxed in a document, because its value may be missing.
    pub fn define(&mut self, name: impl Into<crate::Text>, value: crate::Value) {
        self.variables.set(name, crate::doc! { "value": value });
    }

    pub(crate) fn variable(&self, name: &str) -> Option<crate::Value> {
        Some(self.variables.get(name).present()?.get("value"))
    }

    /// What remains of the limit on running time, if there is one.
    pub fn time_left(&self) -> Option<Duration> {
        let deadline = self.deadline.as_ref()?;
        let allowed = deadline.allowed_micros.load(Relaxed);
        Some(Duration::from_micros(allowed.saturating_sub(deadline.elapsed_micros())))
    }

    /// Fails once the operation has used up its time, or its client has left. Every long loop calls this.
    #[inline]
    pub fn check_time(&self) -> Result<()> {
        trefoil_engine::abandon::step()?;
        self.deadline.as_ref().map_or(Ok(()), |deadline| deadline.check())
    }
}

/// An allowance of running time. The time that a cursor waits for its client is not counted.
pub struct Deadline {
    start: Instant,
    allowed_micros: AtomicU64,
    paused_at_micros: AtomicU64,
}

impl Deadline {
    /// An allowance that starts to run now.
    pub fn after(limit: Duration) -> Arc<Self> {
        let allowed_micros =
            AtomicU64::new(u64::try_from(limit.as_micros()).unwrap_or(u64::MAX / 2));
        Arc::new(Self { start: Instant::now(), allowed_micros, paused_at_micros: 0.into() })
    }

    /// Stops the clock until [`resume`](Self::resume).
    pub fn pause(&self) {
        self.paused_at_micros.store(self.elapsed_micros(), Relaxed);
    }

    /// Gives back the time since [`pause`](Self::pause).
    pub fn resume(&self) {
        let idle = self.elapsed_micros() - self.paused_at_micros.load(Relaxed);
        self.allowed_micros.fetch_add(idle, Relaxed);
    }

    fn elapsed_micros(&self) -> u64 {
        self.start.elapsed().as_micros() as u64
    }

    fn check(&self) -> Result<()> {
        let in_time = self.elapsed_micros() <= self.allowed_micros.load(Relaxed);
        ensure!(in_time, code::MAX_TIME_MS_EXPIRED, "operation exceeded time limit");
        Ok(())
    }
}
