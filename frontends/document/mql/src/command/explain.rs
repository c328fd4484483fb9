//! `explain`: a query's plan and, by running it, the keys and documents that it examines.

use super::{Call, Reply, Request, query, writes};
use crate::{Options, Result, bail, code, read};

pub(super) fn explain(call: &Call<'_>) -> Result<Reply> {
    let verbosities =
        [("queryPlanner", false), ("executionStats", true), ("allPlansExecution", true)];
    let executes = call.options().choice("verbosity", &verbosities)?.unwrap_or(true);
    let command = call.options().required("explain", Options::doc)?;
    let scope = &call.request.scope.clone().with_request(call.context.request.clone());
    let mut inner = Call::new(Request { scope, command: &command, receipt: None, ..call.request })?;
    let entry = inner.command()?;
    let namespace = inner.namespace().map(|namespace| namespace.to_string()).ok();
    let how = read::Explained { executes, is_count: entry.name == "count" };
    let report = read::explain(namespace, how, |trace| {
        inner.trace = Some(trace);
        match entry.name {
            "find" | "aggregate" => Ok((entry.run)(&inner)?.into_rows()),
            "count" => inner.collection()?.counted(&query::counted(inner.options())?),
            "distinct" => {
                let (path, query) = query::distinct_of(inner.options())?;
                Ok(inner.collection()?.rows_for_distinct(&path, &query)?.2)
            }
            "update" | "delete" | "findAndModify" | "findandmodify" => writes::targets(&inner),
            other => bail!(code::ILLEGAL_OPERATION, "the command {other} cannot be explained"),
        }
    })?;
    Ok(report.with("command", command).into())
}
