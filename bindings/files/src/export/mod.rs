//! Streams one moment of a collection, a bucket or a table into a file.

mod csv;
#[cfg(feature = "documents")]
mod documents;
#[cfg(feature = "series")]
mod series;
#[cfg(feature = "wide")]
mod wide;

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::rc::Rc;

use anyhow::{Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use trefoil_session::Session;

use self::csv::Style;
use crate::console::Metered;
use crate::place::{FileFormat, Place, PlaceArguments};
use crate::{Console, Count, Error};

/// What to export, and in which form.
#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    place: PlaceArguments,

    /// By default json for a collection, line-protocol for a bucket and csv for a table
    #[arg(long, value_enum)]
    format: Option<FileFormat>,

    /// Compress the output
    #[arg(long)]
    gzip: bool,

    /// Write CSV for import --raw, and not for a spreadsheet, which may run its text as formulas
    #[arg(long)]
    raw: bool,

    /// The organization that owns the bucket, if there are several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["collection", "table"])]
    org: Option<String>,
}

impl Export {
    /// Whether it writes what a terminal cannot show. It fails for options that do not agree.
    pub fn is_binary(&self) -> Result<bool, Error> {
        Ok(self.place.place()?.format(self.format)? == FileFormat::Bson || self.gzip)
    }

    /// Writes one moment of the place to `out`.
    pub fn run(
        &self,
        session: &Session,
        out: impl Write,
        console: &Rc<dyn Console>,
    ) -> Result<Count, Error> {
        let place = self.place.place()?;
        let format = place.format(self.format)?;
        let style = Style { is_raw: self.raw, console: &**console };
        let write_all = || {
            let session = session.within(session.scope().read()?.scope());
            let mut out = Metered::new(out, console, None);
            let items = if self.gzip {
                let mut zipped = GzEncoder::new(&mut out, Compression::default());
                let items = self.write(&session, place, format, style, &mut zipped)?;
                zipped.finish().map(|_| items)?
            } else {
                self.write(&session, place, format, style, &mut out)?
            };
            anyhow::Ok(out.flush().map(|()| items)?)
        };
        Ok(Count { items: write_all()?, noun: place.item() })
    }

    /// Gives the number of items written.
    fn write(
        &self,
        session: &Session,
        place: Place,
        format: FileFormat,
        style: Style,
        out: &mut dyn Write,
    ) -> Result<u64> {
        let out = &mut BufWriter::with_capacity(1 << 16, out);
        let outcome: Result<u64> = match place {
            #[cfg(feature = "documents")]
            Place::Collection { database, name } => {
                documents::write(session, database, name, format, style, out)
            }
            #[cfg(feature = "series")]
            Place::Bucket(name) => series::write(
                &session.in_organization(self.org.as_deref()),
                name,
                format,
                style,
                out,
            ),
            #[cfg(feature = "wide")]
            Place::Table(name) => wide::write(session, name, format, style, out),
            #[allow(unreachable_patterns, reason = "a build may have any of the models")]
            _ => bail!("this build of trefoil lacks that model"),
        };
        outcome.and_then(|count| Ok(out.flush().map(|()| count)?))
    }
}

/// Writes an object to a line, inside one array if the format says so, and counts them.
fn write_json(
    objects: impl Iterator<Item = Result<impl Display>>,
    format: FileFormat,
    out: &mut impl Write,
) -> Result<u64> {
    let is_array = format == FileFormat::JsonArray;
    let mut count = 0;
    for object in objects {
        match (is_array, count) {
            (false, _) => writeln!(out, "{}", object?)?,
            (true, 0) => write!(out, "[\n{}", object?)?,
            (true, _) => write!(out, ",\n{}", object?)?,
        }
        count += 1;
    }
    if is_array {
        writeln!(out, "{}]", if count == 0 { '[' } else { '\n' })?;
    }
    Ok(count)
}
