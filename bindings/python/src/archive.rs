//! Looking at an archive, and restoring from it. Times cross as microseconds.

use std::path::PathBuf;
use std::time::SystemTime;

use pyo3::prelude::*;
use trefoil_engine::Timestamp;

use crate::failure::Result;

fn micros(time: SystemTime) -> i64 {
    Timestamp::from(time).micros()
}

#[derive(FromPyObject)]
pub(crate) enum Moment {
    Micros(i64),
    Text(String),
}

/// The periods, the time of what awaits its base, and the problems.
type Contents = (Vec<(i64, i64)>, Option<i64>, Vec<String>);

/// Nothing is kept between calls, so the child of a fork may make them too.
#[pyfunction]
pub(crate) fn archive_contents(py: Python<'_>, place: PathBuf, check: bool) -> Result<Contents> {
    let contents = py.detach(|| {
        let archive = trefoil::Archive::at(place)?;
        if check { archive.check() } else { archive.contents() }
    })?;
    let periods = contents.periods.iter().map(|it| (micros(*it.start()), micros(*it.end())));
    Ok((periods.collect(), contents.awaiting_base.map(micros), contents.problems))
}

#[pyfunction]
pub(crate) fn restore(
    py: Python<'_>,
    place: PathBuf,
    destination: PathBuf,
    at: Option<Moment>,
    memory_budget: Option<usize>,
) -> Result<(i64, bool, Vec<String>)> {
    let at = match at {
        None => None,
        Some(Moment::Micros(micros)) => Some(Timestamp::from_micros(micros).into()),
        Some(Moment::Text(text)) => Some(trefoil::Archive::parse_time(&text)?),
    };
    let options =
        memory_budget.into_iter().fold(trefoil::Options::new(), trefoil::Options::memory_budget);
    let restored = py.detach(|| trefoil::Archive::at(place)?.restore(destination, at, options))?;
    Ok((micros(restored.time), restored.has_expired_data, restored.warnings))
}
