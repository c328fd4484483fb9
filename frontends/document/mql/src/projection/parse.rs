//! From a projection document to a tree of rules.

use super::{Level, Projection, Rule};
use crate::code::BAD_VALUE;
use crate::expr::Expr;
use crate::path::is_operator;
use crate::tally::NODE_BYTES;
use crate::{Context, Doc, Filter, Path, Result, Text, Value, bail, doc, ensure};

struct Parser<'a> {
    projection: Projection,
    /// Whether the fields seen so far include or exclude.
    inclusive: Option<bool>,
    /// The query, in a `find`.
    query: Option<&'a Filter>,
    /// In `$addFields` numbers and booleans are values like any other.
    adding: bool,
}

impl Projection {
    /// The projection of a `find` with the given query.
    pub(crate) fn for_find(spec: &Doc, query: &Filter) -> Result<Self> {
        Parser::new(query.context(), Some(query), false).finish(spec)
    }

    /// A `$project` stage.
    pub(crate) fn for_stage(spec: &Doc, context: &Context) -> Result<Self> {
        ensure!(!spec.is_empty(), 51272, "a projection must have at least one field");
        Parser::new(context, None, false).finish(spec)
    }

    /// An `$addFields` stage.
    pub(crate) fn adding(spec: &Doc, context: &Context) -> Result<Self> {
        Parser::new(context, None, true).finish(spec)
    }
}

impl<'a> Parser<'a> {
    fn new(context: &Context, query: Option<&'a Filter>, adding: bool) -> Self {
        let projection = Projection {
            root: Level::default(),
            inclusive: false,
            positional: None,
            context: context.for_part(),
        };
        Self { projection, inclusive: None, query, adding }
    }

    fn finish(mut self, spec: &Doc) -> Result<Projection> {
        self.fields("", spec)?;
        let root = &mut self.projection.root;
        let id = root.places.get(&b"_id"[..]).map(|&number| &root.rules[number].1);
        let picks_element = root.rules.iter().any(|rule| matches!(rule.1, Rule::FirstMatch(_)));
        ensure!(
            !picks_element || self.projection.positional.is_none(),
            31255,
            "cannot use both $ and $elemMatch"
        );
        let inclusive = !self.adding
            && self.inclusive.unwrap_or(picks_element || matches!(id, Some(Rule::Keep)));
        if inclusive && id.is_none() {
            root.insert(&[Text::from_static("_id")], Rule::Keep, "_id", false)?;
        }
        Ok(Projection { inclusive, ..self.projection })
    }

    fn fields(&mut self, prefix: &str, spec: &Doc) -> Result<()> {
        for (name, value) in spec.iter() {
            let text: Text =
                if prefix.is_empty() { name } else { format!("{prefix}.{name}").into() };
            match &value {
                Value::Doc(inner) if inner.is_empty() && !self.adding => {
                    bail!(51270, "the projection of '{text}' is an empty object")
                }
                Value::Doc(inner)
                    if inner.names().next().is_some_and(|name| !is_operator(name)) =>
                {
                    self.fields(&text, inner)?;
                }
                _ => self.field(text, &value)?,
            }
        }
        Ok(())
    }

    fn field(&mut self, text: Text, value: &Value) -> Result<()> {
        // Each part of its path may begin a level of its own.
        let levels = 1 + text.matches('.').count();
        self.projection.context.count(2 * levels * NODE_BYTES + text.len())?;
        let is_flag = !self.adding && (value.is_number() || matches!(value, Value::Bool(_)));
        let path = match (text.strip_suffix(".$"), self.query) {
            (Some(array), Some(query)) => {
                ensure!(
                    is_flag && value.is_truthy(),
                    31395,
                    "a positional projection can only include"
                );
                ensure!(
                    self.projection.positional.is_none(),
                    31276,
                    "only one positional projection is allowed"
                );
                let path = Path::strict(array)?;
                self.projection.positional = Some((path.clone(), query.clone()));
                path
            }
            (None, Some(_)) if text.contains(".$.") => {
                bail!(31394, "the positional operator must end its path")
            }
            _ => Path::strict(text)?,
        };
        let rule = match value {
            _ if is_flag && value.is_truthy() => Rule::Keep,
            _ if is_flag => Rule::Drop,
            _ => self.computed(&path, value)?,
        };
        let includes = match &rule {
            Rule::Keep | Rule::Drop if path.as_str() == "_id" => None,
            Rule::Slice(..) | Rule::FirstMatch(_) | Rule::Compute(Expr::TextScore) => None,
            other => Some(!matches!(other, Rule::Drop)),
        };
        match (self.inclusive, includes) {
            (Some(true), Some(false)) => {
                bail!(31254, "Cannot do exclusion on field {path} in inclusion projection")
            }
            (Some(false), Some(true)) if is_flag => {
                bail!(31253, "Cannot do inclusion on field {path} in exclusion projection")
            }
            (Some(false), Some(true)) => {
                let code = if value.as_doc().is_some() { 31252 } else { 31310 };
                bail!(code, "Cannot compute field {path} in exclusion projection")
            }
            _ => self.inclusive = self.inclusive.or(includes),
        }
        if self.query.is_none() && matches!(rule, Rule::Compute(_)) {
            self.inclusive.get_or_insert(true);
        }
        self.projection.root.insert(path.parts(), rule, path.as_str(), self.adding)
    }

    fn computed(&self, path: &Path, value: &Value) -> Result<Rule> {
        let context = &self.projection.context;
        let operator = value.as_doc().and_then(Doc::only).filter(|_| self.query.is_some());
        let whole = |value: &Value| value.as_f64().map(|number| number as i64);
        match operator.as_ref().map(|(name, operand)| (&**name, operand)) {
            Some(("$elemMatch", condition)) => {
                ensure!(path.parts().len() == 1, 31275, "$elemMatch cannot project a nested field");
                ensure!(condition.as_doc().is_some(), 31274, "$elemMatch takes an object");
                let condition = doc! { "$elemMatch": condition.clone() };
                let spec = Doc::from_fields(vec![(path.as_str().into(), condition.into())]);
                return Ok(Rule::FirstMatch(Box::new(Filter::parse(&spec, context)?)));
            }
            Some(("$slice", operand)) => {
                match operand.as_list().iter().map(whole).collect::<Vec<_>>()[..] {
                    [Some(count)] if operand.is_number() => return Ok(Rule::Slice(None, count)),
                    [Some(start), Some(count @ 1..)] => return Ok(Rule::Slice(Some(start), count)),
                    [_] if operand.as_array().is_none() => {
                        bail!(BAD_VALUE, "$slice takes a number or an array")
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(Rule::Compute(Expr::parse(value, context)?))
    }
}

impl Level {
    fn insert(&mut self, parts: &[Text], rule: Rule, path: &str, adding: bool) -> Result<()> {
        let [name, rest @ ..] = parts else { return Ok(()) };
        self.computes |= matches!(rule, Rule::Compute(_) | Rule::FirstMatch(_));
        let number = *self.places.entry(name.as_bytes().to_vec()).or_insert(self.rules.len());
        if number == self.rules.len() {
            if rest.is_empty() {
                self.rules.push((name.clone(), rule));
                return Ok(());
            }
            self.rules.push((name.clone(), Rule::Nested(Level::default())));
        }
        match &mut self.rules[number].1 {
            Rule::Nested(inner) if !rest.is_empty() => inner.insert(rest, rule, path, adding),
            _ if adding => bail!(40176, "Path collision at {path}"),
            _ => bail!(if rest.is_empty() { 31250 } else { 31249 }, "Path collision at {path}"),
        }
    }
}
