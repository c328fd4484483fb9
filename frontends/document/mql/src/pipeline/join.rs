//! `$lookup` and `$graphLookup`.
//!
//! A lookup runs a query on the other collection for each row, and its `let` variables are
//! constants in that query, so the planner can use an index for them. With no index to use, a
//! collection that fits in memory is read once into a hash table.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use trefoil_common::{RowSource, Source};
use trefoil_engine::Reservation;

use super::{Collections, Pipeline, Row, Rows, Stage, foreign, gather, map_rows, rows_of};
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
fn equal_to_any(path: &Path, values: &[Value], context: &Context) -> Result<Filter> {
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
    from: Target,
    /// The local and the foreign field.
    fields: Option<(Path, Path)>,
    variables: Vec<(Text, Expr)>,
    stages: Vec<Value>,
    target: Path,
}

/// What a lookup reads.
#[derive(Clone)]
enum Target {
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

    fn aggregate(&self, pipeline: Pipeline, collections: &Arc<dyn Collections>) -> Result<Rows> {
        match self.opened(&**collections)? {
            Some(source) => foreign::run(source, pipeline, collections),
            None => collections.aggregate(self.name(), pipeline),
        }
    }

    fn has_index(
        &self,
        path: &Path,
        collation: &Collation,
        collections: &dyn Collections,
    ) -> Result<bool> {
        match self.opened(collections)? {
            Some(source) => Ok(collation.is_simple()
                && path.parts().len() == 1
                && source.has_index(path.as_str())),
            None => collections.has_index(self.name(), path, collation),
        }
    }
}

/// A whole collection in memory, with its documents listed under each value of one path.
struct HashTable {
    docs: Vec<Doc>,
    places: HashMap<Vec<u8>, Vec<usize>>,
    memory: Reservation,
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
            stages,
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

    pub(super) fn run(
        self,
        input: Rows,
        context: Context,
        collections: Arc<dyn Collections>,
    ) -> Rows {
        let (mut table, mut shared, mut seen) = (None, None, 0_u64);
        let mut memory = context.request.reservation();
        map_rows(input, move |row| {
            seen += 1;
            // For a single row one scan is cheaper than a table.
            if seen == 2 {
                table = self.load(&context, &collections)?;
            }
            let joined = shared.clone().map_or_else(
                || self.join(row, table.as_ref(), &mut memory, &context, &collections),
                Ok,
            )?;
            if self.fields.is_none() && self.variables.is_empty() {
                shared = Some(joined.clone());
            }
            let mut doc = row.doc.clone();
            self.target.set(&mut doc, joined);
            Ok(Some(doc))
        })
    }

    /// `memory` stands for the latest result.
    fn join(
        &self,
        row: &Row,
        table: Option<&HashTable>,
        memory: &mut Reservation,
        context: &Context,
        collections: &Arc<dyn Collections>,
    ) -> Result<Value> {
        memory.shrink(usize::MAX);
        let mut inner = context.clone();
        for (name, expr) in &self.variables {
            inner.define(name.clone(), expr.evaluate_row(row, context)?);
        }
        let mut pipeline = Pipeline::parse(&self.stages, &inner)?;
        if let Some((local, foreign)) = &self.fields {
            let values = Some(local.leaves(&row.doc))
                .filter(|values| !values.is_empty())
                .unwrap_or_else(|| vec![Value::Null]);
            let place = usize::from(matches!(self.from, Target::Pipeline));
            pipeline.stages.insert(place, Stage::Match(equal_to_any(foreign, &values, context)?));
            if let Some(table) = table {
                context.step()?;
                return gather(
                    pipeline
                        .run(rows_of(table.candidates(&values, &context.collation)), collections)?,
                    memory,
                );
            }
        }
        gather(self.from.aggregate(pipeline, collections)?, memory)
    }

    fn load(
        &self,
        context: &Context,
        collections: &Arc<dyn Collections>,
    ) -> Result<Option<HashTable>> {
        let Some((_, foreign)) = self
            .fields
            .as_ref()
            .filter(|fields| !matches!(self.from, Target::Pipeline) && !fields.1.has_position())
        else {
            return Ok(None);
        };
        if self.from.has_index(foreign, &context.collation, &**collections)? {
            return Ok(None);
        }
        let memory = context.request.reservation();
        let mut table = HashTable { docs: Vec::new(), places: HashMap::new(), memory };
        for row in self.from.aggregate(Pipeline::of(Vec::new(), context), collections)? {
            let doc = row?.doc;
            let values = foreign.leaves(&doc);
            let listed =
                values.iter().map(|value| value.memory() + size_of::<(Vec<u8>, Vec<usize>)>());
            if !table.memory.try_grow(2 * doc.memory() + listed.sum::<usize>()) {
                return Ok(None);
            }
            for value in values {
                table
                    .places
                    .entry(key::encode(&value, &context.collation))
                    .or_default()
                    .push(table.docs.len());
            }
            table.docs.push(doc);
        }
        Ok(Some(table))
    }
}

impl HashTable {
    /// Documents that may match. Null and arrays match in more ways than the table lists.
    fn candidates(&self, values: &[Value], collation: &Collation) -> Vec<Doc> {
        if values.iter().any(|value| value.is_nullish() || value.as_array().is_some()) {
            return self.docs.clone();
        }
        let places: BTreeSet<&usize> = values
            .iter()
            .filter_map(|value| self.places.get(&key::encode(value, collation)))
            .flatten()
            .collect();
        places.into_iter().map(|&place| self.docs[place].clone()).collect()
    }
}

/// A parsed `$graphLookup`.
#[derive(Clone)]
pub(crate) struct GraphLookup {
    from: Text,
    start: Expr,
    connect_from: Path,
    connect_to: Path,
    target: Path,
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
