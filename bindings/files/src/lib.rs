//! Import and export. The command line, Rust and Python all take the options of [`Import`] and [`Export`], as flags.

#![cfg_attr(
    not(all(feature = "documents", feature = "series", feature = "wide")),
    allow(unused, reason = "a build without some model leaves shared code unused")
)]

mod console;
mod export;
mod import;
mod place;
pub mod plain;
pub mod spreadsheet;
pub mod text;

use std::ffi::OsString;

pub use self::console::Console;
pub use self::export::Export;
pub use self::import::{Import, Job};

/// Why an import or export failed. Its message names the file, the place and what was stored.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// What went wrong there.
    pub cause: anyhow::Error,
}

impl From<anyhow::Error> for Error {
    fn from(cause: anyhow::Error) -> Self {
        Self { message: format!("{cause:#}"), cause }
    }
}

/// How many items were stored or written.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    /// Their number.
    pub items: u64,
    noun: &'static str,
}

impl std::fmt::Display for Count {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&text::counted(self.items, self.noun))
    }
}

/// Reads the options of an [`Import`] or an [`Export`].
pub fn from_flags<T: clap::Args>(flags: impl IntoIterator<Item = OsString>) -> Result<T, Error> {
    let command = clap::Command::new("options").no_binary_name(true).disable_help_flag(true);
    let matches = T::augment_args(command).try_get_matches_from(flags);
    matches.and_then(|matches| T::from_arg_matches(&matches)).map_err(|refusal| {
        // The usage that follows is about a command.
        let text = refusal.to_string();
        let reason = text.split("\n\n").next().unwrap_or_default();
        anyhow::anyhow!("{}", reason.trim_start_matches("error: ")).into()
    })
}
