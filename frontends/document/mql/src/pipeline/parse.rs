//! From stage documents to stages.

use super::{Output, Pipeline, Stage, bucket, densify, foreign, group, join, reshape, window};
use crate::code::{self, FAILED_TO_PARSE, TYPE_MISMATCH};
use crate::expr::Expr;
use crate::tally::NODE_BYTES;
use crate::{
    Context, Doc, Filter, Options, Path, Projection, Result, SortOrder, Value, bail, doc, ensure,
    error, suggestion,
};

const MAX_STAGES: usize = 1000;
const RESHAPING: &str = "$addFields $set $project $unset $replaceRoot $replaceWith";
const OTHERS: &str = "$match $sort $skip $limit $redact $unwind $sample $group $count $sortByCount $bucket $bucketAuto \
    $setWindowFields $fill $densify $lookup $graphLookup $unionWith $facet $documents $from $collStats $indexStats $out $merge";
const UNSUPPORTED: &str = "$geoNear $search $searchMeta $vectorSearch $rankFusion $scoreFusion $changeStream $currentOp \
    $listSessions $listLocalSessions $listSearchIndexes $listSampledQueries $planCacheStats $querySettings $queryStats \
    $shardedDataDistribution $listCatalog";

fn name_and_operand(spec: &Value) -> Result<(crate::Text, Value)> {
    let Value::Doc(spec) = spec else {
        bail!(TYPE_MISMATCH, "each stage of a pipeline must be an object")
    };
    spec.only().ok_or_else(|| error!(40323, "a pipeline stage must have exactly one field: {spec}"))
}

impl Pipeline {
    /// Parses the stages of an `aggregate`.
    pub(crate) fn parse(specs: &[Value], context: &Context) -> Result<Self> {
        ensure!(
            specs.len() <= MAX_STAGES,
            7749501,
            "a pipeline may have at most {MAX_STAGES} stages"
        );
        let mut pipeline = Self { stages: Vec::new(), output: None, context: context.for_part() };
        pipeline.context.count((specs.len() + 1) * (size_of::<Stage>() + NODE_BYTES))?;
        for spec in specs {
            ensure!(
                pipeline.output.is_none(),
                40601,
                "$out and $merge can only be the final stage"
            );
            let (name, operand) = name_and_operand(spec)?;
            pipeline.push(&name, &operand)?;
        }
        Ok(pipeline)
    }

    /// Parses a pipeline inside a stage or a view, which may not write.
    pub(crate) fn parse_nested(specs: &[Value], context: &Context) -> Result<Self> {
        let pipeline = Self::parse(specs, context)?;
        ensure!(
            pipeline.output.is_none(),
            51047,
            "$out and $merge are not allowed in a nested pipeline or a view"
        );
        Ok(pipeline)
    }

    /// Refuses a list that holds anything but stages, without looking into them.
    pub(crate) fn check_outline(specs: &[Value]) -> Result<()> {
        specs.iter().try_for_each(|spec| {
            let name = name_and_operand(spec)?.0;
            let mut known =
                [RESHAPING, OTHERS, UNSUPPORTED].into_iter().flat_map(str::split_whitespace);
            if known.any(|known| name == known) { Ok(()) } else { Err(unknown_stage(&name)) }
        })
    }

    pub(crate) fn for_update(specs: &[Value], context: &Context) -> Result<Self> {
        let pipeline = Self::parse(specs, &Context { fails_as_written: true, ..context.clone() })?;
        for spec in specs {
            let (name, _) = name_and_operand(spec)?;
            ensure!(
                RESHAPING.split(' ').any(|allowed| name == allowed),
                code::INVALID_OPTIONS,
                "{name} is not allowed in an update"
            );
        }
        Ok(pipeline)
    }

    fn push(&mut self, name: &str, operand: &Value) -> Result<()> {
        let context = &self.context;
        let object = |code| {
            operand.as_doc().ok_or_else(|| error!(code, "{name} takes an object, not {operand}"))
        };
        let count = |code| {
            operand
                .as_whole()
                .and_then(|count| u64::try_from(count).ok())
                .ok_or_else(|| error!(code, "{name} takes a count, not {operand}"))
        };
        let stage = match name {
            "$match" => Stage::Match(Filter::parse_with_search(object(15959)?, context)?),
            "$sort" => Stage::Sort(SortOrder::parse(object(15973)?, &context.collation)?),
            "$skip" => Stage::Skip(count(5107200)?),
            "$limit" if operand.is_zero() => bail!(15958, "the limit must be positive"),
            "$limit" => Stage::Limit(count(5107201)?),
            "$project" => Stage::Project(Projection::for_stage(object(15969)?, context)?),
            "$addFields" | "$set" => Stage::Project(Projection::adding(object(40272)?, context)?),
            "$unset" => Stage::Project(Projection::for_stage(&exclusions(operand)?, context)?),
            "$replaceWith" => Stage::ReplaceRoot(Expr::parse(operand, context)?),
            "$replaceRoot" => Stage::ReplaceRoot(Expr::parse(
                &Options::of(name, operand, "newRoot")?.required("newRoot", Options::any)?,
                context,
            )?),
            "$redact" => Stage::Redact(reshape::parse_redact(operand, context)?),
            "$unwind" => Stage::Unwind(reshape::Unwind::parse(operand)?),
            "$sample" => {
                Stage::Sample(Options::of(name, operand, "size")?.required("size", Options::count)?)
            }
            "$group" => Stage::Group(group::Group::parse(object(15947)?, context)?),
            "$bucketAuto" => Stage::BucketAuto(bucket::BucketAuto::parse(operand, context)?),
            "$setWindowFields" => Stage::Window(window::Window::parse(operand, context)?),
            "$densify" => Stage::Densify(densify::Densify::parse(operand, context)?),
            "$lookup" => Stage::Lookup(join::Lookup::parse(operand, context)?),
            "$graphLookup" => {
                Stage::GraphLookup(Box::new(join::GraphLookup::parse(operand, context)?))
            }
            "$unionWith" => union_with(operand, context)?,
            "$facet" => facet(object(40169)?, context)?,
            "$documents" | "$from" | "$collStats" | "$indexStats" if !self.stages.is_empty() => {
                bail!(40602, "{name} is only valid as the first stage")
            }
            "$documents" => Stage::Documents(Expr::parse(operand, context)?),
            "$from" => Stage::From(foreign::parse(name, operand)?),
            "$collStats" | "$indexStats" => {
                Stage::Statistics(name.into(), object(FAILED_TO_PARSE)?.clone())
            }
            "$out" | "$merge" => {
                self.output = Some(Output::parse(name, operand, context)?);
                return Ok(());
            }
            _ => {
                let stages = expand(name, operand, context)?;
                return stages
                    .iter()
                    .flat_map(Doc::first)
                    .try_for_each(|(name, operand)| self.push(&name, &operand));
            }
        };
        self.stages.push(stage);
        Ok(())
    }
}

/// The stages that a shorthand stands for.
fn expand(name: &str, operand: &Value, context: &Context) -> Result<Vec<Doc>> {
    let tally = || doc! { "$sum": 1 };
    Ok(match name {
        "$count" => {
            let field =
                operand.as_str().ok_or_else(|| error!(40156, "$count takes a field name"))?;
            ensure!(!field.is_empty(), 40157, "the field of $count cannot be empty");
            ensure!(!field.starts_with('$'), 40158, "the field of $count cannot start with '$'");
            ensure!(!field.contains('\0'), 40159, "the field of $count cannot hold a zero byte");
            ensure!(!field.contains('.'), 40160, "the field of $count cannot contain '.'");
            ensure!(field != "_id", 9039800, "the field of $count cannot be _id");
            let mut group = doc! { "_id": Value::Null };
            group.set(field, tally());
            vec![doc! { "$group": group }, doc! { "$unset": "_id" }]
        }
        "$sortByCount" => {
            ensure!(
                is_computed(operand),
                40148,
                "$sortByCount takes a field path or an expression"
            );
            vec![
                doc! { "$group": doc! { "_id": operand.clone(), "count": tally() } },
                doc! { "$sort": doc! { "count": -1 } },
            ]
        }
        "$bucket" => bucket::expand(operand, context)?,
        "$fill" => window::expand_fill(operand)?,
        _ if UNSUPPORTED.split(' ').any(|known| known == name) => {
            bail!(code::COMMAND_NOT_SUPPORTED, "the {name} stage is not supported")
        }
        _ => return Err(unknown_stage(name)),
    })
}

fn unknown_stage(name: &str) -> crate::Error {
    let hint = suggestion(name, RESHAPING.split(' ').chain(OTHERS.split(' ')));
    error!(40324, "Unrecognized pipeline stage name: '{name}'{hint}")
}

/// Whether a specification is a field path or an operator.
pub(super) fn is_computed(spec: &Value) -> bool {
    spec.as_str().is_some_and(|path| path.starts_with('$'))
        || spec.as_doc().is_some_and(Doc::starts_with_operator)
}

fn exclusions(operand: &Value) -> Result<Doc> {
    ensure!(
        operand.as_str().is_some() || operand.as_array().is_some(),
        31002,
        "$unset takes a string or an array"
    );
    ensure!(!operand.as_list().is_empty(), 31119, "$unset needs at least one field");
    let fields = operand.as_list().iter().map(|path| Some((path.as_str()?.into(), Value::Int(0))));
    fields.collect::<Option<_>>().ok_or_else(|| error!(31120, "$unset takes only strings"))
}

fn union_with(operand: &Value, context: &Context) -> Result<Stage> {
    let spec = if operand.as_str().is_some() || foreign::is_source(operand) {
        doc! { "coll": operand.clone() }.into()
    } else {
        operand.clone()
    };
    let options = Options::of("$unionWith", &spec, "coll pipeline")?;
    let mut stages = options.array("pipeline")?.unwrap_or_default();
    if foreign::is_source(&options.get("coll")) {
        stages.insert(0, doc! { "$from": options.get("coll") }.into());
        return Ok(Stage::UnionWith(Default::default(), Pipeline::parse_nested(&stages, context)?));
    }
    let pipeline = Pipeline::parse_nested(&stages, context)?;
    Ok(Stage::UnionWith(join::source(options, "coll", &pipeline)?, pipeline))
}

fn facet(spec: &Doc, context: &Context) -> Result<Stage> {
    ensure!(!spec.is_empty(), 40169, "$facet needs at least one pipeline");
    let facets = spec.iter().map(|(name, stages)| {
        Path::strict(name.clone())?;
        let stages =
            stages.as_array().ok_or_else(|| error!(40170, "facet '{name}' must be an array"))?;
        let pipeline = Pipeline::parse(stages, context)?;
        let nested = pipeline.stages.iter().any(|stage| {
            matches!(
                stage,
                Stage::Facet(_) | Stage::Statistics(..) | Stage::Documents(_) | Stage::From(_)
            )
        });
        ensure!(
            !nested && pipeline.output.is_none(),
            40600,
            "facet '{name}' holds a stage that is not allowed in $facet"
        );
        Ok((name, pipeline))
    });
    Ok(Stage::Facet(facets.collect::<Result<_>>()?))
}
