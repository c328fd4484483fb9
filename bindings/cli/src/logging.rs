//! Log messages, which go to standard error.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Level;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub(crate) struct Logging {
    /// How log messages are written
    #[arg(long, value_enum, default_value = "text", env = "TREFOIL_LOG_FORMAT")]
    log_format: Format,

    /// The least serious messages to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "TREFOIL_LOG_LEVEL")]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A message followed by name=value pairs
    Text,
    /// One object a line
    Json,
}

impl Logging {
    pub(crate) const PLAIN: Self = Self { log_format: Format::Text, log_level: Level::INFO };

    pub(crate) fn start(&self) {
        let logger = tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_target(false)
            .with_max_level(self.log_level);
        IS_JSON.store(self.log_format == Format::Json, Relaxed);
        match self.log_format {
            Format::Text => logger.init(),
            Format::Json => logger.json().flatten_event(true).init(),
        }
    }
}

/// Tells whoever started the command: in plain words, unless every line must be JSON.
pub(crate) fn announce(text: std::fmt::Arguments) {
    if IS_JSON.load(Relaxed) { tracing::info!("{text}") } else { eprintln!("{text}") }
}
