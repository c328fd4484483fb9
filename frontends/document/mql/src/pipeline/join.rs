//! `$lookup` and `$graphLookup`. A lookup is run by [`joining`](super::joining).

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use trefoil_common::{RowSource, Source};

use super::{Collections, Pipeline, Row, Rows, Stage, foreign, map_rows};
use crate::code::FAILED_TO_PARSE;
use crate::expr::{Expr, check_variable_name};
use crate::needs::Needs;
use crate::value::key;
use crate::{Collation, Context, Doc, Filter, Options, Path, Result, Text, Value, doc, ensure};

/// The collection that a stage reads. A pipeline that starts with `$documents` or `$from` needs none.
pub(super) fn source(options: Options<'_>, name: &str, pipeline: &Pipeline) -> Result<Text> {
    let collection = options.text(name)?;
    ensure!(
        collection.is_some() != pipeline.has_own_source(),
        FAILED_TO_PARSE,
        "the stage needs either '{name}' or a pipeline that starts with $documents or $from"
    );
    Ok(collection.unwrap_or_default())
}

/// The filter for documents that have one of the values at a path.
pub(super) fn equal_to_any(path: &Path, values: &[Value], context: &Context) -> Result<Filter> {
    let condition = |test: Doc| Doc::from_fields(vec![(path.as_str().into(), test.into())]);
    // `$in` would take a regular expression as a pattern, and an operator as a mistake.
    let spec = if values.iter().any(|value| matches!(value, Value::Regex(_) | Value::Doc(_))) {
        doc! { "$or": values.iter().map(|value| condition(doc! { "$eq": value.clone() })).collect::<Value>() }
    } else {
        condition(doc! { "$in": values.to_vec() })
    };
    Filter::parse(&spec, context)
}

/// A parsed `$lookup`.
#[derive(Clone)]
pub(crate) struct Lookup {
    pub(super) from: Target,
    /// The local and the foreign field.
    pub(super) fields: Option<(Path, Path)>,
    pub(super) variables: Vec<(Text, Expr)>,
    pub(super) stages: Vec<Value>,
    /// Conditions on the joined documents, which a rewrite has moved in from after an `$unwind`.
    pub(super) filters: Vec<Filter>,
    is_random: bool,
    pub(super) target: Path,
}

/// What a lookup reads.
#[derive(Clone)]
pub(super) enum Target {
    /// Whatever the first stage of its pipeline gives.
    Pipeline,
    Collection(Text),
    /// A bucket or a table. It is opened once, for all rows.
    Foreign(Box<Source>, OnceLock<Arc<dyn RowSource>>),
}

impl Target {
    fn parse(options: Options<'_>, pipeline: &Pipeline) -> Result<Self> {
        let from = options.get("from");
        if foreign::is_source(&from) {
            ensure!(!pipeline.has_own_source(), FAILED_TO_PARSE, "$lookup takes only one source");
            return Ok(Self::Foreign(
                foreign::parse("$lookup.from", &from)?.into(),
                OnceLock::new(),
            ));
        }
        let name = source(options, "from", pipeline)?;
        Ok(if pipeline.has_own_source() { Self::Pipeline } else { Self::Collection(name) })
    }

    fn opened(&self, collections: &dyn Collections) -> Result<Option<&dyn RowSource>> {
        let Self::Foreign(source, opened) = self else { return Ok(None) };
        if opened.get().is_none() {
            let source = collections.open(source)?;
            opened.get_or_init(|| source);
        }
        Ok(opened.get().map(|source| &**source))
    }

    fn name(&self) -> &str {
        if let Self::Collection(name) = self { name } else { "" }
    }

    pub(super) fn aggregate(
        &self,
        mut pipeline: Pipeline,
        collections: &Arc<dyn Collections>,
    ) -> Result<Rows> {
        match self.opened(&**collections)? {
            Some(source) => {
                pipeline.optimize()?;
                foreign::run(source, pipeline, collections)
            }
            None => collections.aggregate(self.name(), pipeline),
        }
    }

    pub(super) fn has_index(
        &self,
        path: &Path,
        context: &Context,
        collections: &dyn Collections,
    ) -> Result<bool> {
        match self.opened(collections)? {
            Some(source) => Ok(context.collation.is_simple()
                && path.parts().len() == 1
                && source.has_index(path.as_str())),
            None => collections.has_index(self.name(), path, context),
        }
    }
}

impl Lookup {
    pub(super) fn parse(operand: &Value, context: &Context) -> Result<Self> {
        let options =
            Options::of("$lookup", operand, "from localField foreignField let pipeline as")?;
        let path = |name| options.text(name)?.map(Path::strict).transpose();
        let (local, foreign, stages) =
            (path("localField")?, path("foreignField")?, options.array("pipeline")?);
        let complete =
            local.is_some() == foreign.is_some() && (local.is_some() || stages.is_some());
        ensure!(
            complete,
            FAILED_TO_PARSE,
            "$lookup needs a pipeline, or both localField and foreignField"
        );
        let (mut variables, mut trial) = (Vec::new(), context.clone());
        for (name, spec) in options.doc("let")?.unwrap_or_default().iter() {
            check_variable_name(&name)?;
            trial.define(name.clone(), Value::Int(1));
            variables.push((name, Expr::parse(&spec, context)?));
        }
        let stages = stages.unwrap_or_default();
        let from = Target::parse(options, &Pipeline::parse_nested(&stages, &trial)?)?;
        Ok(Self {
            from,
            fields: local.zip(foreign),
            variables,
            is_random: stages.iter().any(uses_randomness),
            stages,
            filters: Vec::new(),
            target: Path::strict(options.required("as", Options::text)?)?,
        })
    }

    /// What it needs of its input, if `needs` is needed of its output.
    pub(super) fn needs(&self, mut needs: Needs) -> Needs {
        needs.forget(&self.target);
        self.fields.iter().for_each(|(local, _)| needs.add(local));
        self.variables.iter().for_each(|(_, expr)| expr.add_needs(&mut needs));
        needs
    }

    /// Whether its result is the same for every row.
    pub(super) fn is_constant(&self) -> bool {
        self.fields.is_none() && self.variables.is_empty() && !self.is_random
    }
}

/// Whether a stage, or a part of one, names a random operator.
fn uses_randomness(spec: &Value) -> bool {
    match spec {
        Value::Array(items) => items.iter().any(uses_randomness),
        Value::Doc(doc) => doc.iter().any(|(name, value)| {
            matches!(&*name, "$rand" | "$sample" | "$sampleRate") || uses_randomness(&value)
        }),
        _ => false,
    }
}

/// A parsed `$graphLookup`.
#[derive(Clone)]
pub(crate) struct GraphLookup {
    from: Text,
    start: Expr,
    connect_from: Path,
    connect_to: Path,
    pub(super) target: Path,
    max_depth: u64,
    depth_field: Option<Path>,
    restriction: Filter,
}

impl GraphLookup {
    pub(super) fn parse(operand: &Value, context: &Context) -> Result<Self> {
        let known = "from startWith connectFromField connectToField as maxDepth depthField restrictSearchWithMatch";
        let options = Options::of("$graphLookup", operand, known)?;
        let path = |name| Path::strict(options.required(name, Options::text)?);
        Ok(Self {
            from: options.required("from", Options::text)?,
            start: Expr::parse(&options.required("startWith", Options::any)?, context)?,
            connect_from: path("connectFromField")?,
            connect_to: path("connectToField")?,
            target: path("as")?,
            max_depth: options.count("maxDepth")?.unwrap_or(u64::MAX),
            depth_field: options.text("depthField")?.map(Path::strict).transpose()?,
            restriction: Filter::parse(
                &options.doc("restrictSearchWithMatch")?.unwrap_or_default(),
                context,
            )?,
        })
    }

    /// What it needs of its input, if `needs` is needed of its output.
    pub(super) fn needs(&self, mut needs: Needs) -> Needs {
        needs.forget(&self.target);
        self.start.add_needs(&mut needs);
        needs
    }

    pub(super) fn run(
        self,
        input: Rows,
        context: Context,
        collections: Arc<dyn Collections>,
    ) -> Rows {
        map_rows(input, move |row| {
            let mut doc = row.doc.clone();
            self.target.set(&mut doc, self.search(row, &context, &*collections)?.into());
            Ok(Some(doc))
        })
    }

    /// Breadth first, with one query for each depth.
    fn search(
        &self,
        row: &Row,
        context: &Context,
        collections: &dyn Collections,
    ) -> Result<Vec<Value>> {
        let mut frontier = self.start.evaluate_row(row, context)?.as_list().to_vec();
        let (mut asked, mut visited) = (HashSet::new(), HashSet::new());
        let (mut found, mut memory) = (Vec::new(), context.request.reservation());
        for depth in 0..=self.max_depth {
            frontier.retain(|value| {
                !value.is_missing() && asked.insert(key::encode(value, &context.collation))
            });
            if frontier.is_empty() {
                break;
            }
            let filter = equal_to_any(&self.connect_to, &std::mem::take(&mut frontier), context)?
                .and(self.restriction.clone());
            for row in collections
                .aggregate(&self.from, Pipeline::of(vec![Stage::Match(filter)], context))?
            {
                let mut doc = row?.doc;
                let identity = doc.get("_id").present().unwrap_or_else(|| doc.clone().into());
                if !visited.insert(key::encode(&identity, &Collation::SIMPLE)) {
                    continue;
                }
                let next = self.connect_from.leaves(&doc);
                memory.grow(identity.memory() + next.iter().map(Value::memory).sum::<usize>())?;
                frontier.extend(next);
                if let Some(field) = &self.depth_field {
                    field.set(&mut doc, Value::Long(depth as i64));
                }
                memory.grow(doc.memory())?;
                found.push(doc.into());
            }
        }
        Ok(found)
    }
}
