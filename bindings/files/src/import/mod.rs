//! Streams a file into a collection, a bucket or a table.
//!
//! ```text
//! input --a format's reader--> items --a model's conversion--> batches, one transaction each
//! ```

#[cfg(feature = "series")]
mod annotated_csv;
mod batches;
#[cfg(feature = "documents")]
mod bson;
mod csv;
#[cfg(feature = "documents")]
mod documents;
mod input;
mod json;
#[cfg(feature = "series")]
mod line_protocol;
mod overwrites;
#[cfg(feature = "series")]
mod policies;
#[cfg(feature = "series")]
mod series;
#[cfg(feature = "wide")]
mod wide;

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use trefoil_session::Session;

use self::batches::Stop;
use self::csv::CsvOptions;
use self::input::Input;
use crate::place::{FileFormat, Place, PlaceArguments};
use crate::text::{counted, visible};
use crate::{Console, Count, Error};

/// Room for the largest document, written as JSON.
const LONGEST_ITEM_BYTES: usize = 64 << 20;

/// What to import, where to, and how to read it.
#[derive(clap::Args)]
pub struct Import {
    /// The file to read, gzipped or not, or - for standard input
    #[arg(id = "file", value_name = "FILE")]
    path: PathBuf,

    /// The text's encoding, such as windows-1252, if it is not UTF-8 and has no byte-order mark
    #[arg(long, value_name = "NAME", value_parser = encoding_named)]
    encoding: Option<&'static Encoding>,

    #[command(flatten)]
    place: PlaceArguments,

    /// A bucket for each database and retention policy in an export of InfluxDB 1
    #[arg(long, group = "PlaceArguments")]
    buckets: bool,

    /// What the file holds, if its name does not show it
    #[arg(long, value_enum)]
    format: Option<FileFormat>,

    /// The unit of times that are numbers. Line protocol is in ns unless this is given
    #[arg(long, value_parser = ["ns", "us", "ms", "s"], conflicts_with_all = ["collection", "table"])]
    precision: Option<String>,

    /// The organization that owns the bucket, if there are several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["collection", "table"])]
    org: Option<String>,

    /// The primary key of a new table: its partition column, then any clustering columns
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', conflicts_with_all = ["collection", "bucket", "buckets"])]
    key: Vec<String>,

    /// Let the later win where two rows of the file have one key, or one time and the same tags
    #[arg(long, conflicts_with = "collection")]
    keep_last: bool,

    /// Read what export --raw wrote: a quoted cell is text, and nothing is tidied
    #[arg(long, help_heading = "CSV")]
    raw: bool,

    #[command(flatten, next_help_heading = "CSV")]
    csv: CsvOptions,

    #[command(flatten, next_help_heading = "CSV into a bucket")]
    points: PointColumns,
}

#[derive(Default, PartialEq, clap::Args)]
struct PointColumns {
    /// The measurement, if neither a column _measurement nor the file's name gives it
    #[arg(long, value_name = "NAME", conflicts_with_all = ["collection", "table"])]
    measurement: Option<String>,

    /// The column of times, unless it is called time or is the only one with dates
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["collection", "table"])]
    time_column: Option<String>,

    /// The columns that are tags. The others are fields
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', conflicts_with_all = ["collection", "table"])]
    tag_columns: Vec<String>,
}

fn encoding_named(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes()).context("no encoding has that name")
}

/// An import whose options agree, and whose file is there.
pub struct Job<'a> {
    options: &'a Import,
    input: Input<'a>,
    place: Place<'a>,
    format: FileFormat,
}

impl Import {
    /// Fails for what cannot work, before any database is made.
    pub fn prepare(&self, console: Rc<dyn Console>) -> Result<Job<'_>, Error> {
        let place = if self.buckets { Place::Buckets } else { self.place.place()? };
        let input = Input { path: &self.path, encoding: self.encoding, console };
        let format = self.format(place, &input)?;
        input.check().with_context(|| self.path.display().to_string())?;
        Ok(Job { options: self, input, place, format })
    }

    fn format(&self, place: Place, input: &Input) -> Result<FileFormat> {
        let has_csv_flag =
            self.csv != CsvOptions::default() || self.points != PointColumns::default();
        let implied = (has_csv_flag || self.raw).then_some(FileFormat::Csv);
        let format = place.format(self.format.or(input.format_by_name()).or(implied))?;
        ensure!(
            format == FileFormat::Csv || !has_csv_flag,
            "a flag for plain CSV was given; add --format csv if the file is that"
        );
        Ok(format)
    }
}

impl Job<'_> {
    /// Stores the file, a batch to a transaction. What comes before a fault stays stored.
    pub fn run(&self, session: &Session) -> Result<Count, Error> {
        let (file, noun) = (self.input.path.display(), self.place.item());
        let items = self.load(session).map_err(|error| {
            let (message, cause) = match error.downcast() {
                Ok(Stop { position, cause, stored }) => {
                    let unit = if self.format == FileFormat::Bson { "document" } else { "line" };
                    let kept = match stored {
                        0 => "nothing was stored".to_owned(),
                        _ => format!(
                            "stored the {} before it, and nothing after",
                            counted(stored, noun)
                        ),
                    };
                    (format!("{file}, {unit} {position}: {cause:#}; {kept}"), cause)
                }
                Err(cause) => (format!("{file}: {cause:#}"), cause),
            };
            Error { message: visible(&message), cause }
        })?;
        Ok(Count { items, noun })
    }

    /// Gives the number of items stored. A fault at some place in the file is a [`Stop`].
    fn load(&self, session: &Session) -> Result<u64> {
        let format = self.format;
        match self.place {
            #[cfg(feature = "documents")]
            Place::Collection { database, name } => {
                documents::load(self, session, database, name, format)
            }
            #[cfg(feature = "series")]
            Place::Bucket(name) => series::load(self, session, Some(name), format),
            #[cfg(feature = "series")]
            Place::Buckets => series::load(self, session, None, format),
            #[cfg(feature = "wide")]
            Place::Table(name) => wide::load(self, session, name, format),
            #[allow(unreachable_patterns, reason = "a build may have any of the models")]
            _ => bail!("this build of trefoil lacks that model"),
        }
    }
}
