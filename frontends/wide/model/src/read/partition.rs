//! Reading the rows of one partition, under its tombstones and with its static cells.

use trefoil_engine::Key;

use super::seeker::Seeker;
use super::shadows::Shadows;
use super::slice_rows::SliceRows;
use super::view::{Found, Viewer};
use crate::{Datum, Result, Row, Slice, Value, layout};

pub(super) struct Partition {
    pub prefix: Key,
    pub values: Vec<Value>,
    shadows: Shadows,
    /// The start of every row: the static cells, and nulls.
    template: Vec<Datum>,
    has_live_statics: bool,
    /// Slices still to read, last first.
    slices: Vec<Slice>,
    rows: Option<SliceRows>,
    reversed: bool,
    /// Whether the static cells should stand as a row if no other turns up.
    shows_statics_alone: bool,
    met_long_keys: bool,
}

impl Partition {
    /// Reads what precedes the rows.
    pub(super) fn open(
        viewer: &Viewer,
        seeker: &mut Seeker,
        prefix: Key,
        values: Vec<Value>,
    ) -> Result<Partition> {
        let (table, mut template) = (&viewer.table, viewer.blank());
        let (mut shadows, mut has_live_statics) = (Shadows::default(), false);
        if !table.clustering().is_empty() {
            shadows = Shadows::read(&viewer.tx, table.clustering(), &prefix, seeker)?;
            let statics_key = layout::statics(&prefix);
            if let Some((key, stored)) = seeker.take_if(|key| key == &statics_key[..])? {
                let found = Found::decode(&table.0, key, stored)?;
                has_live_statics =
                    viewer.fill(found.header, key, shadows.over(&[], &[])?, &mut template)?;
            }
        }
        let (slices, rows) = (Vec::new(), None);
        Ok(Partition {
            prefix,
            values,
            shadows,
            template,
            has_live_statics,
            slices,
            rows,
            reversed: false,
            shows_statics_alone: false,
            met_long_keys: false,
        })
    }

    /// Chooses the rows to read next: those of `slices` that come after the clustering key `after`.
    pub(super) fn visit(
        &mut self,
        viewer: &Viewer,
        slices: &[Slice],
        after: Option<&[Value]>,
        reversed: bool,
    ) {
        self.slices = match after.map(|row| Slice::beyond(row.to_vec(), reversed)) {
            Some(rest) => slices
                .iter()
                .filter_map(|slice| slice.intersect(viewer.table.clustering(), &rest))
                .collect(),
            None => slices.to_vec(),
        };
        if !reversed {
            self.slices.reverse();
        }
        self.shows_statics_alone = after.is_none() && matches!(slices, [only] if only.is_whole());
        (self.rows, self.reversed) = (None, reversed);
    }

    /// The static cells as a row of their own, if any is live.
    pub(super) fn static_row(&self) -> Option<Row> {
        self.has_live_statics.then(|| Row {
            key: self.values.clone(),
            data: self.template.clone(),
            is_inserted: false,
        })
    }

    pub(super) fn next_row(&mut self, viewer: &Viewer, seeker: &mut Seeker) -> Result<Option<Row>> {
        loop {
            if let Some(rows) = &mut self.rows
                && let Some(found) = rows.next(viewer, seeker, &mut self.met_long_keys)?
            {
                let shadow = self
                    .shadows
                    .over(viewer.table.clustering(), &found.values[self.values.len()..])?;
                if let Some(row) = viewer.row(found, shadow, self.template.clone())? {
                    self.shows_statics_alone = false;
                    return Ok(Some(row));
                }
            } else if let Some(slice) = self.slices.pop() {
                if std::mem::take(&mut self.met_long_keys) {
                    seeker.rewind();
                }
                self.rows = Some(SliceRows::open(
                    viewer,
                    seeker,
                    (&self.prefix, &self.values),
                    slice,
                    self.reversed,
                )?);
            } else {
                return Ok(std::mem::take(&mut self.shows_statics_alone)
                    .then(|| self.static_row())
                    .flatten());
            }
        }
    }
}
