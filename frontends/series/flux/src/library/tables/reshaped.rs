//! A chain of `group`, `keep`, `drop` and `rename`, remembered so that it can be run again on fewer rows.
//!
//! After a read of a bucket, these treat all the points of a series alike. So if a later function needs only some of each
//! series' points, storage can leave the others out, and the chain gives the tables that it would have, less those rows.

use std::rc::Rc;

use super::columns::Grouping;
use crate::runtime::{Call, Context, Origin, Stream};
use crate::storage::Read;
use crate::table::Leading;
use crate::{Column, Position, Result, Table};

/// Begins the name of a column that every step passes on untouched. No tag can have it.
pub(super) const HIDDEN: char = '\0';

/// The last rows of a series wait in memory until the earliest of them is found, where a sort can spill.
const MOST_HELD_ROWS: usize = 10_000;

/// What a step does to the columns `_time` and `_value`. The later is the worse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Points {
    Kept,
    Dropped,
    /// They may get other names, or become part of the key.
    Unknown,
}

type Change = dyn Fn(&Context, Table) -> Result<Table>;

#[derive(Clone)]
pub(super) struct Step {
    pub(super) change: Rc<Change>,
    /// Whether tables may come to share a key.
    pub(super) regroups: bool,
    pub(super) points: Points,
    /// Set if it is a `group`.
    pub(super) grouping: Option<Rc<Grouping>>,
    pub(super) position: Position,
}

pub(crate) struct Reshaped {
    source: Stream,
    steps: Vec<Step>,
}

impl Step {
    /// Runs it on `input`, and remembers that.
    pub(super) fn apply(self, call: &Call, input: Stream) -> Result<Stream> {
        let (source, mut steps) = match input.origin() {
            Origin::Reshaped(before) => (before.source.clone(), before.steps.clone()),
            _ => (input.clone(), Vec::new()),
        };
        let stream = self.run(call, input, false, None)?;
        steps.push(self);
        Ok(stream.with_origin(Origin::Reshaped(Reshaped { source, steps }.into())))
    }

    fn run(
        &self,
        call: &Call,
        input: Stream,
        hides: bool,
        leading: Option<Leading>,
    ) -> Result<Stream> {
        let (change, position) = (self.change.clone(), self.position);
        let changed = input.map_parts(call, move |context, mut table| {
            let is_hidden = |column: &mut Column| hides && column.name.starts_with(HIDDEN);
            let hidden = Vec::from_iter(table.columns.extract_if(.., is_hidden));
            let mut table = change(context, table).map_err(|error| error.at(position))?;
            table.columns.extend(hidden);
            Ok(table)
        })?;
        if self.regroups { changed.merged_keeping(call, position, leading) } else { Ok(changed) }
    }
}

impl Reshaped {
    /// What a stream is made of, even if it has no step.
    pub(super) fn of(stream: &Stream) -> Rc<Self> {
        match stream.origin() {
            Origin::Reshaped(reshaped) => reshaped.clone(),
            _ => Rc::new(Self { source: stream.clone(), steps: Vec::new() }),
        }
    }

    /// The read that it begins with, if no step does worse than `points`.
    pub(super) fn read(&self, points: Points) -> Option<&Rc<Read>> {
        let Origin::Read(read) = self.source.origin() else { return None };
        self.steps.iter().all(|step| step.points <= points).then_some(read)
    }

    /// Its read and its grouping, if it is no more than those, and not by `_time` or `_value`.
    pub(super) fn as_grouped_read(&self) -> Option<(&Rc<Read>, &Rc<Grouping>)> {
        let [only] = &self.steps[..] else { return None };
        self.read(Points::Kept).zip(only.grouping.as_ref())
    }

    /// Runs the steps on `source` instead, which may have [hidden](HIDDEN) columns.
    pub(super) fn replay(&self, call: &Call, source: Stream) -> Result<Stream> {
        self.steps.iter().try_fold(source, |input, step| step.run(call, input, true, None))
    }

    /// At least the `leading` rows of each of its tables.
    pub(super) fn leading(&self, call: &Call, leading: &Leading) -> Result<Stream> {
        let mut stream = match (self.read(Points::Kept), &leading.columns[..]) {
            (Some(read), [only]) if **only == *"_time" && leading.count <= MOST_HELD_ROWS => {
                read.ends(leading.count, leading.descending).stream_alone(call)?
            }
            (Some(read), [only]) if **only == *"_value" && leading.count == 1 => {
                read.extreme(leading.descending).stream_alone(call)?
            }
            _ => self.source.clone(),
        };
        for (position, step) in self.steps.iter().enumerate() {
            let is_last = position + 1 == self.steps.len();
            stream = step.run(call, stream, false, is_last.then(|| leading.clone()))?;
        }
        Ok(stream)
    }
}

/// `input` with only the first point of each series, if it can be, for a function that looks at neither times nor values.
pub(super) fn one_row_of_each_series(call: &Call, input: Stream) -> Result<Stream> {
    let reshaped = Reshaped::of(&input);
    match reshaped.read(Points::Dropped).filter(|_| call.context.push_down) {
        Some(read) => reshaped.replay(call, read.ends(1, false).stream_alone(call)?),
        None => Ok(input),
    }
}
