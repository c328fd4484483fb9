//! `trefoil import`: streams a file into a collection, a bucket or a table.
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

use anyhow::{Context, Result, anyhow, bail, ensure};
use trefoil_engine::Options;
use trefoil_session::Session;

use self::batches::Stop;
use self::csv::CsvOptions;
use self::input::Input;
use super::{FileFormat, Place, PlaceArguments};
use crate::console::note;
use crate::database::DatabaseArguments;
use crate::text::{counted, visible};

/// Room for the largest document, written as JSON.
const LONGEST_ITEM_BYTES: usize = 64 << 20;

/// Load a file into a collection, bucket or table, which is made if need be
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trefoil import data.trefoil quakes.jsonl.gz --collection test.quakes
  trefoil import data.trefoil weather.csv --bucket weather --time-column date --tag-columns city
  trefoil import data.trefoil airports.csv --table geo.airports --key state,iata")]
pub(crate) struct Import {
    #[command(flatten)]
    database: DatabaseArguments,

    #[command(flatten)]
    input: Input,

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

impl Import {
    pub(crate) fn run(self) -> Result<()> {
        let place = if self.buckets { Place::Buckets } else { self.place.place()? };
        let format = self.format(place)?;
        let file = self.input.path.display();
        self.input.check().with_context(|| file.to_string())?;
        let mut stored = 0;
        // Batches are not synced one by one, so success is reported only once closing has synced them all.
        self.database.with_session(Options::new(), |session| {
            let outcome = self.load(session, place, format);
            // The next process may be too short-lived to fold what this one staged.
            // A bucket that fails to fold is logged, and its points are stored all the same.
            #[cfg(feature = "series")]
            if crate::console::served().is_none() {
                let _ = session.series().fold();
            }
            stored = outcome.map_err(|error| {
                anyhow!(visible(&match error.downcast() {
                    Ok(Stop { position, cause, stored }) => {
                        let unit = if format == FileFormat::Bson { "document" } else { "line" };
                        let kept = match stored {
                            0 => "nothing was stored".to_owned(),
                            _ => format!(
                                "stored the {} before it, and nothing after",
                                counted(stored, place.item())
                            ),
                        };
                        format!("{file}, {unit} {position}: {cause:#}; {kept}")
                    }
                    Err(other) => format!("{file}: {other:#}"),
                }))
            })?;
            Ok(())
        })?;
        note!("stored {}", counted(stored, place.item()));
        Ok(())
    }

    fn format(&self, place: Place) -> Result<FileFormat> {
        let has_csv_flag =
            self.csv != CsvOptions::default() || self.points != PointColumns::default();
        let implied = (has_csv_flag || self.raw).then_some(FileFormat::Csv);
        let format = place.format(self.format.or(self.input.format_by_name()).or(implied))?;
        ensure!(
            format == FileFormat::Csv || !has_csv_flag,
            "a flag for plain CSV was given; add --format csv if the file is that"
        );
        Ok(format)
    }

    /// Gives the number of items stored. A fault at some place in the file is a [`Stop`].
    fn load(&self, session: &Session, place: Place, format: FileFormat) -> Result<u64> {
        match place {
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
