//! The specifications of `$out` and `$merge`.

use super::Pipeline;
use crate::code::{COMMAND_NOT_SUPPORTED, FAILED_TO_PARSE};
use crate::expr::Expr;
use crate::{Context, Doc, Options, Path, Result, Text, Update, Value, bail, doc, ensure, error};

/// Where a pipeline's rows are written.
#[derive(Clone)]
pub(crate) struct Output {
    /// The database, if it is not the pipeline's own.
    pub(crate) database: Option<Text>,
    /// The collection.
    pub(crate) collection: Text,
    /// How rows join the documents that are there. Without it they replace them all.
    pub(crate) merge: Option<Merge>,
}

/// The options of `$merge`.
#[derive(Clone)]
pub(crate) struct Merge {
    /// The fields that identify a document.
    pub(crate) on: Vec<Path>,
    /// What happens to a document that a row matches.
    pub(crate) when_matched: WhenMatched,
    /// What happens to a row that matches nothing.
    pub(crate) when_not_matched: WhenNotMatched,
    variables: Vec<(Text, Expr)>,
}

/// The choices for `whenMatched`.
#[derive(Clone, PartialEq)]
pub(crate) enum WhenMatched {
    Replace,
    KeepExisting,
    Merge,
    Fail,
    Pipeline(Value),
}

/// The choices for `whenNotMatched`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WhenNotMatched {
    Insert,
    Discard,
    Fail,
}

impl Output {
    pub(super) fn parse(name: &str, operand: &Value, context: &Context) -> Result<Self> {
        if name == "$out" {
            return Self::target(name, operand);
        }
        let spec = if operand.as_str().is_some() {
            doc! { "into": operand.clone() }.into()
        } else {
            operand.clone()
        };
        let options = Options::of(name, &spec, "into on let whenMatched whenNotMatched")?;
        Ok(Self {
            merge: Some(Merge::parse(options, context)?),
            ..Self::target(name, &options.required("into", Options::any)?)?
        })
    }

    fn target(name: &str, spec: &Value) -> Result<Self> {
        if let Value::String(collection) = spec {
            return Ok(Self { database: None, collection: collection.clone(), merge: None });
        }
        ensure!(
            spec.get("timeseries").is_missing(),
            COMMAND_NOT_SUPPORTED,
            "time series collections are not supported; use a bucket"
        );
        let options = Options::of(name, spec, "db coll")?;
        if name == "$out" {
            // An unset variable must not replace the collection of that name in this database.
            options.required("db", Options::text)?;
        }
        Ok(Self {
            database: options.text("db")?,
            collection: options.required("coll", Options::text)?,
            merge: None,
        })
    }
}

impl Merge {
    fn parse(options: Options<'_>, context: &Context) -> Result<Self> {
        let on = options.any("on")?.unwrap_or_else(|| "_id".into());
        let on = on.as_list().iter().map(|path| {
            Path::strict(path.as_str().ok_or_else(|| error!(51134, "'on' takes field names"))?)
        });
        let on = on.collect::<Result<Vec<_>>>()?;
        ensure!(!on.is_empty(), 51187, "'on' needs at least one field");
        let (mut trial, mut variables) = (context.clone(), Vec::new());
        for (name, spec) in
            doc! { "new": "$$ROOT" }.iter().chain(options.doc("let")?.unwrap_or_default().iter())
        {
            trial.define(name.clone(), Value::Int(1));
            variables.push((name, Expr::parse(&spec, context)?));
        }
        let when_matched = match options.get("whenMatched") {
            Value::Array(stages) => Pipeline::for_update(&stages, &trial)
                .map(|_| WhenMatched::Pipeline(Value::Array(stages.clone())))?,
            Value::Null => bail!(51191, "'whenMatched' takes a name or a pipeline, not null"),
            _ => {
                ensure!(
                    options.get("let").is_nullish(),
                    FAILED_TO_PARSE,
                    "'let' needs a pipeline for 'whenMatched'"
                );
                let choices = [
                    ("replace", WhenMatched::Replace),
                    ("keepExisting", WhenMatched::KeepExisting),
                    ("merge", WhenMatched::Merge),
                    ("fail", WhenMatched::Fail),
                ];
                options.choice("whenMatched", &choices)?.unwrap_or(WhenMatched::Merge)
            }
        };
        let choices = [
            ("insert", WhenNotMatched::Insert),
            ("discard", WhenNotMatched::Discard),
            ("fail", WhenNotMatched::Fail),
        ];
        let when_not_matched =
            options.choice("whenNotMatched", &choices)?.unwrap_or(WhenNotMatched::Insert);
        let useful = when_not_matched == WhenNotMatched::Insert
            || !matches!(when_matched, WhenMatched::KeepExisting | WhenMatched::Fail);
        ensure!(
            useful,
            51189,
            "this combination of whenMatched and whenNotMatched would never write"
        );
        Ok(Self { on, when_matched, when_not_matched, variables })
    }

    /// The update that a row makes to the document it matches; `None` leaves that as it is.
    pub(crate) fn update(&self, row: &Doc, context: &Context) -> Result<Option<Update>> {
        let mut context = context.clone();
        for (name, expr) in &self.variables {
            let value = expr.evaluate(row, &context)?;
            context.define(name.clone(), value);
        }
        let replace_with = |root: Value| Value::from(vec![doc! { "$replaceWith": root }.into()]);
        let spec = match &self.when_matched {
            WhenMatched::KeepExisting | WhenMatched::Fail => return Ok(None),
            WhenMatched::Replace => replace_with("$$new".into()),
            WhenMatched::Merge => {
                replace_with(doc! { "$mergeObjects": vec!["$$ROOT".into(), "$$new".into()] }.into())
            }
            WhenMatched::Pipeline(stages) => stages.clone(),
        };
        Update::parse(&spec, &[], &context).map(Some)
    }
}
