//! `explain`: a query's plan and, by running it, the keys and documents that it examines.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Call, Reply, Request, query, writes};
use crate::read::Trace;
use crate::{Options, Result, Value, bail, code, doc};

pub(super) fn explain(call: &Call<'_>) -> Result<Reply> {
    let verbosities =
        [("queryPlanner", false), ("executionStats", true), ("allPlansExecution", true)];
    let executes = call.options().choice("verbosity", &verbosities)?.unwrap_or(true);
    let command = call.options().required("explain", Options::doc)?;
    let trace = Arc::new(Trace::default());
    let scope = &call.request.scope.clone().with_request(call.context.request.clone());
    let inner = Call::new(
        Request { scope, command: &command, receipt: None, ..call.request },
        Some(trace.clone()),
    )?;
    let entry = inner.command()?;
    let started = Instant::now();
    let mut rows = match entry.name {
        "find" | "aggregate" => (entry.run)(&inner)?.into_rows(),
        "count" | "distinct" => query::matches(&inner)?.0,
        "update" | "delete" | "findAndModify" | "findandmodify" => writes::targets(&inner)?,
        other => bail!(code::ILLEGAL_OPERATION, "the command {other} cannot be explained"),
    };
    let plan = trace.plan.lock().take().unwrap_or_else(|| doc! { "stage": "EOF" });
    let namespace = inner.namespace().map(|namespace| namespace.to_string()).ok();
    let planner =
        doc! { "namespace": namespace, "winningPlan": plan.clone(), "rejectedPlans": Vec::new() };
    let mut reply = doc! { "explainVersion": "1", "queryPlanner": planner };
    if executes {
        let returned = Value::count(rows.try_fold(0_u64, |count, row| row.map(|_| count + 1))?);
        reply = reply.with(
            "executionStats",
            doc! {
                "executionSuccess": true,
                "nReturned": returned.clone(),
                "executionTimeMillis": Value::count(started.elapsed().as_millis()),
                "totalKeysExamined": Value::count(trace.examined.keys.load(Relaxed)),
                "totalDocsExamined": Value::count(trace.examined.documents.load(Relaxed)),
                "executionStages": plan.with("nReturned", returned),
            },
        );
    }
    Ok(reply.with("command", command).into())
}
