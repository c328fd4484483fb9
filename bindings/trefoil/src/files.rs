//! Importing and exporting files, as the command line does.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use trefoil_files::{Console, Count, Export, Import, from_flags};

use crate::{Database, Error, ErrorKind, Result};

/// What an import or export did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileReport {
    /// How many documents, points or rows were stored or written.
    pub count: u64,
    /// What was guessed or passed over, as the command line would print it.
    pub notes: Vec<String>,
}

impl Database {
    /// Loads a file into a collection, bucket or table. The `flags` are those of `trefoil import`, such as
    /// `["--bucket", "air", "--tag-columns", "room"]`. What comes before a bad line stays stored.
    pub fn import(&self, file: impl AsRef<Path>, flags: &[&str]) -> Result<FileReport> {
        let flags = flags.iter().chain(&["--"]).map(OsString::from).chain([file.as_ref().into()]);
        report(|notes| from_flags::<Import>(flags)?.prepare(notes)?.run(&self.session))
    }

    /// Writes one moment of a collection, bucket or table to `out`. The `flags` are those of `trefoil export`.
    pub fn export(&self, out: impl Write, flags: &[&str]) -> Result<FileReport> {
        let flags = flags.iter().map(OsString::from);
        report(|notes| from_flags::<Export>(flags)?.run(&self.session, out, &notes))
    }
}

#[derive(Default)]
struct Notes(RefCell<Vec<String>>);

impl Console for Notes {
    fn note(&self, text: &str) {
        self.0.borrow_mut().push(text.to_owned());
    }
}

fn report(
    work: impl FnOnce(Rc<dyn Console>) -> Result<Count, trefoil_files::Error>,
) -> Result<FileReport> {
    let notes = Rc::new(Notes::default());
    let count = work(notes.clone()).map_err(|error| {
        let message = error.to_string();
        Error::new(kind_of(error), message)
    })?;
    Ok(FileReport { count: count.items, notes: notes.0.take() })
}

fn kind_of(error: trefoil_files::Error) -> ErrorKind {
    let kind = match error.cause.downcast::<io::Error>() {
        Ok(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(ErrorKind::NotFound),
        Ok(_) => Ok(ErrorKind::Io),
        Err(cause) => Err(cause),
    };
    macro_rules! or_that_of {
        ($kind:expr, $error:ty) => {
            $kind.or_else(|cause| cause.downcast::<$error>().map(|it| Error::from(it).kind()))
        };
    }
    let kind = or_that_of!(kind, trefoil_engine::Error);
    #[cfg(feature = "documents")]
    let kind = or_that_of!(kind, trefoil_session::documents::Error);
    #[cfg(feature = "series")]
    let kind = or_that_of!(kind, trefoil_series::Error);
    #[cfg(feature = "wide")]
    let kind = or_that_of!(kind, trefoil_session::wide::Error);
    kind.unwrap_or(ErrorKind::Invalid)
}
