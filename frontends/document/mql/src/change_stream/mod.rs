//! Opening a change stream: the `$changeStream` stage, and the stages after it.

mod stream;
mod token;

use trefoil_engine::feed::Start;
use trefoil_engine::{Scope, Timestamp};

pub use self::stream::ChangeStream;
use self::stream::{Target, Wish, is_internal};
use self::token::{Phase, Token};
use crate::code::{self, COMMAND_NOT_SUPPORTED, INVALID_NAMESPACE};
use crate::namespace::{Namespace, check_database_name};
use crate::pipeline::Pipeline;
use crate::{Context, Options, Result, Text, Value, bail, ensure};

const STAGE: &str = "$changeStream";
const OPTIONS: &str = "fullDocument fullDocumentBeforeChange resumeAfter startAfter startAtOperationTime \
    allChangesForCluster showExpandedEvents";
/// The stages that turn one event into at most one.
const LATER_STAGES: [&str; 8] = [
    "$match",
    "$project",
    "$addFields",
    "$set",
    "$unset",
    "$replaceRoot",
    "$replaceWith",
    "$redact",
];

/// A time as a `clusterTime` or an `operationTime`: seconds, and microseconds for the counter.
pub fn cluster_time(time: Timestamp) -> Value {
    let micros = time.micros().max(0).unsigned_abs();
    Value::Timestamp(((micros / 1_000_000) << 32) | (micros % 1_000_000))
}

/// The first time whose [`cluster_time`] is not less than `bits`.
fn time_of(bits: u64) -> Timestamp {
    let micros = (bits >> 32) * 1_000_000 + (bits & u64::from(u32::MAX)).min(1_000_000);
    Timestamp::from_micros(micros.cast_signed())
}

pub(crate) fn is_stream(stages: &[Value]) -> bool {
    stages.first().and_then(Value::as_doc).and_then(|it| it.only()).is_some_and(|it| it.0 == STAGE)
}

/// `stages` must pass [`is_stream`]. All is checked before the feed is switched on.
pub(crate) fn open(
    scope: &Scope,
    database: &Text,
    namespace: Option<&Namespace>,
    stages: &[Value],
    context: &Context,
) -> Result<ChangeStream> {
    ensure!(
        scope.transaction().is_none(),
        code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
        "{STAGE} cannot run in a transaction or on a snapshot"
    );
    let (spec, later) = (stages[0].get(STAGE), &stages[1..]);
    let options = Options::of(STAGE, &spec, OPTIONS)?;
    let target = target(scope, database, namespace, options.is_set("allChangesForCluster")?)?;
    let (start, resumed) = start(options)?;
    let wish = Wish { target, looks_up: looks_up(options)?, pipeline: pipeline(later, context)? };
    ChangeStream::open(scope, wish, start, resumed)
}

fn target(
    scope: &Scope,
    database: &Text,
    namespace: Option<&Namespace>,
    everything: bool,
) -> Result<Target> {
    if everything {
        ensure!(
            database == "admin" && namespace.is_none(),
            code::INVALID_OPTIONS,
            "allChangesForCluster needs the admin database, and no collection"
        );
        return Ok(Target::Everything);
    }
    check_database_name(database)?;
    ensure!(
        !is_internal(database, namespace.map(|namespace| &*namespace.collection)),
        INVALID_NAMESPACE,
        "{STAGE} cannot watch the admin, config or local database, or a system collection"
    );
    let Some(namespace) = namespace else { return Ok(Target::Database(database.clone())) };
    namespace.find_stored(&scope.read()?)?;
    Ok(Target::Collection(namespace.clone()))
}

fn looks_up(options: Options<'_>) -> Result<bool> {
    ensure!(
        !options.is_set("showExpandedEvents")?,
        COMMAND_NOT_SUPPORTED,
        "showExpandedEvents is not supported"
    );
    let images = [("whenAvailable", None), ("required", None)];
    let mode = |name, own: &[(&'static str, Option<bool>)]| -> Result<bool> {
        match options.choice(name, &[own, &images[..]].concat())? {
            Some(None) => bail!(
                COMMAND_NOT_SUPPORTED,
                "{name}: {} is not supported: Trefoil keeps no pre- or post-images",
                options.get(name)
            ),
            chosen => Ok(chosen == Some(Some(true))),
        }
    };
    mode("fullDocumentBeforeChange", &[("off", Some(false))])?;
    mode("fullDocument", &[("default", Some(false)), ("updateLookup", Some(true))])
}

fn start(options: Options<'_>) -> Result<(Start, Option<Token>)> {
    let token = |name| options.doc(name)?.as_ref().map(Token::parse).transpose();
    let resumed = |token: Token| (Start::After(token.position), Some(token));
    let time = options.any("startAtOperationTime")?;
    Ok(match (token("resumeAfter")?, token("startAfter")?, time) {
        (None, None, None) => (Start::Now, None),
        (Some(Token { phase: Phase::Ended, .. }), None, None) => bail!(
            code::INVALID_RESUME_TOKEN,
            "resumeAfter cannot go on after an invalidate; use startAfter"
        ),
        (Some(token), None, None) | (None, Some(token), None) => resumed(token),
        (None, None, Some(Value::Timestamp(bits))) => (Start::At(time_of(bits)), None),
        (None, None, Some(other)) => {
            bail!(code::TYPE_MISMATCH, "startAtOperationTime must be a timestamp, not {other}")
        }
        (Some(_), Some(_), _) => bail!(50865, "give resumeAfter or startAfter, not both"),
        _ => bail!(40674, "give a resume token or startAtOperationTime, not both"),
    })
}

fn pipeline(stages: &[Value], context: &Context) -> Result<Pipeline> {
    for name in stages.iter().filter_map(|stage| Some(stage.as_doc()?.only()?.0)) {
        ensure!(
            name != "$changeStreamSplitLargeEvent",
            COMMAND_NOT_SUPPORTED,
            "{name} is not supported"
        );
    }
    let pipeline = Pipeline::parse(stages, context)?;
    for name in stages.iter().filter_map(|stage| Some(stage.as_doc()?.only()?.0)) {
        ensure!(
            LATER_STAGES.contains(&&*name),
            code::ILLEGAL_OPERATION,
            "{name} is not permitted in a {STAGE} pipeline"
        );
    }
    Ok(pipeline)
}
