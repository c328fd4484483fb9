//! From BSON to an expression tree.

use super::fold::FAIL_AS_WRITTEN;
use super::function::{self, Function, MANY, Shape};
use super::{Expr, Loop};
use crate::code::{self, FAILED_TO_PARSE};
use crate::filter::Comparison;
use crate::path::is_operator;
use crate::tally::NODE_BYTES;
use crate::{Context, Doc, Options, Path, Result, Text, Value, bail, ensure, error, suggestion};

const SPECIAL_FORMS: &str = "$literal $and $or $ifNull $cond $switch $let $map $filter $reduce $meta \
    $setField $unsetField $eq $lt $lte $gt $gte";
/// Each variable in scope costs a stack frame during evaluation.
const MAX_VARIABLES: usize = 1000;

impl Expr {
    /// Parses an expression. The context's variables become constants in it.
    pub(crate) fn parse(spec: &Value, context: &Context) -> Result<Self> {
        Parser::new(context, Vec::new()).any(spec)
    }

    /// Parses an expression whose `$$CURRENT` is given apart from its `$$ROOT`.
    pub(crate) fn parse_rebased(spec: &Value, context: &Context) -> Result<Self> {
        Parser::new(context, vec!["CURRENT".into()]).any(spec)
    }
}

pub(crate) fn check_variable_name(name: &str) -> Result<()> {
    let valid = name.starts_with(|first: char| first.is_ascii_lowercase() || !first.is_ascii())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_' || !letter.is_ascii());
    ensure!(valid || name == "CURRENT", FAILED_TO_PARSE, "'{name}' is not a valid variable name");
    Ok(())
}

struct Parser<'a> {
    context: &'a Context,
    locals: Vec<Text>,
    variables_read: usize,
    fails_as_written: bool,
}

impl<'a> Parser<'a> {
    fn new(context: &'a Context, locals: Vec<Text>) -> Self {
        Self { context, locals, variables_read: 0, fails_as_written: context.fails_as_written }
    }

    fn any(&mut self, spec: &Value) -> Result<Expr> {
        match spec {
            Value::String(path) if path.starts_with('$') => self.context.count_field(path, spec)?,
            Value::Doc(_) => self.context.count(NODE_BYTES)?,
            _ => self.context.count(size_of::<Expr>())?,
        }
        match spec {
            Value::String(text) if text.starts_with("$$") => self.variable(&text[2..]),
            Value::String(text) if text.starts_with('$') => {
                ensure!(text.len() > 1, 16872, "'$' by itself is not a valid field path");
                self.variable(&format!("CURRENT.{}", &text[1..]))
            }
            Value::Array(items) => Ok(Expr::Array(self.each(items)?)),
            Value::Doc(doc) if doc.names().next().is_some_and(is_operator) => {
                let (name, operand) = doc.only().ok_or_else(|| {
                    error!(15983, "an expression must have exactly one field: {doc}")
                })?;
                let (before, around) = (self.variables_read, self.fails_as_written);
                let is_opaque = FAIL_AS_WRITTEN.contains(&&*name);
                let as_written = around || is_opaque;
                self.fails_as_written = as_written;
                let expr = self.operator(&name, &operand)?;
                self.fails_as_written = around;
                // As a constant it would fold what is built on it. A join's variable is worth that, for an index.
                if is_opaque && self.variables_read == before {
                    return Ok(expr);
                }
                match expr.folded(self.context, as_written) {
                    Ok(None) => Ok(expr),
                    Ok(Some(constant)) => {
                        self.context.count(constant.memory()).map(|()| Expr::Literal(constant))
                    }
                    // With another value of a variable it may succeed, or lie in a branch not taken.
                    Err(_) if as_written || self.variables_read > before => Ok(expr),
                    Err(failure) => Err(failure),
                }
            }
            Value::Doc(doc) => Ok(Expr::Object(
                doc.iter().map(|field| self.object_field(field)).collect::<Result<_>>()?,
            )),
            literal => Ok(Expr::Literal(literal.clone())),
        }
    }

    fn each(&mut self, specs: &[Value]) -> Result<Vec<Expr>> {
        specs.iter().map(|spec| self.any(spec)).collect()
    }

    fn object_field(&mut self, (name, spec): (Text, Value)) -> Result<(Text, Expr)> {
        ensure!(
            Path::strict(name.clone())?.parts().len() == 1,
            16412,
            "field name '{name}' may not contain '.'"
        );
        self.context.count(size_of::<(Text, Expr)>())?;
        Ok((name, self.any(&spec)?))
    }

    fn variable(&mut self, text: &str) -> Result<Expr> {
        self.variables_read += 1;
        let (name, path) =
            text.split_once('.').map_or((text, None), |(name, path)| (name, Some(path)));
        let start = match name {
            _ if self.locals.iter().any(|local| *local == name) => Expr::Local(name.into()),
            "ROOT" | "CURRENT" => Expr::Root,
            "REMOVE" => Expr::Literal(Value::Missing),
            "NOW" => Expr::Literal(Value::Date(self.context.now)),
            "CLUSTER_TIME" => Expr::Literal(Value::next_timestamp(self.context.now)),
            _ => Expr::Literal(
                self.context
                    .variable(name)
                    .ok_or_else(|| error!(17276, "Use of undefined variable: {name}"))?,
            ),
        };
        Ok(match (start, path.map(Path::strict).transpose()?) {
            (start, None) => start,
            (Expr::Root, Some(path)) => Expr::Field(path),
            (Expr::Literal(value), Some(path)) => {
                Expr::Literal(crate::path::follow(value, path.parts()))
            }
            (start, Some(path)) => Expr::Descend(Box::new(start), path),
        })
    }

    fn operator(&mut self, name: &str, operand: &Value) -> Result<Expr> {
        if let Some(comparison) = Comparison::named(name) {
            return Ok(Expr::Compare(comparison, Box::new(self.exactly(name, operand)?)));
        }
        Ok(match name {
            "$literal" | "$const" => {
                self.context.count_array(operand)?;
                Expr::Literal(operand.clone())
            }
            "$and" => Expr::And(self.each(operand.as_list())?),
            "$or" => Expr::Or(self.each(operand.as_list())?),
            "$ifNull" if operand.as_list().len() < 2 => {
                bail!(1257300, "$ifNull needs at least two arguments")
            }
            "$ifNull" => Expr::IfNull(self.each(operand.as_list())?),
            "$cond" => {
                let [case, then, otherwise] = match operand {
                    Value::Doc(_) => self.all_named(name, operand, ["if", "then", "else"])?,
                    _ => self.exactly(name, operand)?,
                };
                Expr::Switch(vec![[case, then]], Some(Box::new(otherwise)))
            }
            "$switch" => self.switch(Options::of(name, operand, "branches default")?)?,
            "$let" => self.bindings(Options::of(name, operand, "vars in")?)?,
            "$map" => Expr::Map(self.repetition(Options::of(name, operand, "input as in")?, "in")?),
            "$filter" => Expr::Filter(
                self.repetition(Options::of(name, operand, "input as cond limit")?, "cond")?,
            ),
            "$reduce" => {
                let options = Options::of(name, operand, "input initialValue in")?;
                let (input, extra) =
                    (self.required(options, "input")?, self.required(options, "initialValue")?);
                let body = self.scoped(vec!["this".into(), "value".into()], options, "in")?;
                Expr::Reduce(Box::new(Loop { input, variable: "this".into(), body, extra }))
            }
            "$setField" => {
                let [field, input, value] =
                    self.all_named(name, operand, ["field", "input", "value"])?;
                input.with_field(field, value)
            }
            "$unsetField" => {
                let [field, input] = self.all_named(name, operand, ["field", "input"])?;
                input.with_field(field, Expr::Literal(Value::Missing))
            }
            "$meta" if operand.as_str() == Some("textScore") => Expr::TextScore,
            "$meta" => bail!(17308, "$meta supports only \"textScore\", not {operand}"),
            "$function" | "$accumulator" => bail!(
                code::COMMAND_NOT_SUPPORTED,
                "{name} is not supported: Trefoil runs no JavaScript"
            ),
            _ => match function::all().find(|function| function.name == name) {
                Some(function) => self.call(function, operand)?,
                None => {
                    let hint = suggestion(
                        name,
                        function::all()
                            .map(|function| function.name)
                            .chain(SPECIAL_FORMS.split(' ')),
                    );
                    bail!(code::INVALID_PIPELINE_OPERATOR, "Unrecognized expression '{name}'{hint}")
                }
            },
        })
    }

    fn exactly<const COUNT: usize>(
        &mut self,
        name: &str,
        operand: &Value,
    ) -> Result<[Expr; COUNT]> {
        self.each(operand.as_list())?
            .try_into()
            .map_err(|_| error!(16020, "{name} takes exactly {COUNT} arguments"))
    }

    fn all_named<const COUNT: usize>(
        &mut self,
        name: &str,
        operand: &Value,
        names: [&str; COUNT],
    ) -> Result<[Expr; COUNT]> {
        let options = Options::of(name, operand, &names.join(" "))?;
        let specs = names.iter().map(|name| options.required(name, Options::any));
        self.exactly(name, &specs.collect::<Result<_>>()?)
    }

    fn required(&mut self, options: Options<'_>, name: &str) -> Result<Expr> {
        self.any(&options.required(name, Options::any)?)
    }

    fn scoped(&mut self, variables: Vec<Text>, options: Options<'_>, body: &str) -> Result<Expr> {
        variables.iter().try_for_each(|name| check_variable_name(name))?;
        let outer = self.locals.len();
        self.locals.extend(variables);
        ensure!(
            self.locals.len() <= MAX_VARIABLES,
            code::OVERFLOW,
            "more than {MAX_VARIABLES} variables are in scope"
        );
        let body = self.required(options, body);
        self.locals.truncate(outer);
        body
    }

    fn switch(&mut self, options: Options<'_>) -> Result<Expr> {
        let branches = options.array("branches")?.unwrap_or_default();
        ensure!(!branches.is_empty(), 40068, "$switch needs at least one branch");
        let cases = branches
            .iter()
            .map(|branch| self.all_named("$switch", branch, ["case", "then"]))
            .collect::<Result<_>>()?;
        let default = options.any("default")?.map(|spec| self.any(&spec)).transpose()?;
        Ok(Expr::Switch(cases, default.map(Box::new)))
    }

    fn bindings(&mut self, options: Options<'_>) -> Result<Expr> {
        let variables = options.required("vars", Options::doc)?;
        let bindings = variables
            .iter()
            .map(|(name, spec)| Ok((name, self.any(&spec)?)))
            .collect::<Result<_>>()?;
        let body = self.scoped(variables.names().map(Text::from).collect(), options, "in")?;
        Ok(Expr::Let(bindings, Box::new(body)))
    }

    fn repetition(&mut self, options: Options<'_>, body: &str) -> Result<Box<Loop>> {
        let variable = options.text("as")?.unwrap_or_else(|| "this".into());
        let (input, extra) = (self.required(options, "input")?, self.any(&options.get("limit"))?);
        let body = self.scoped(vec![variable.clone()], options, body)?;
        Ok(Box::new(Loop { input, variable, body, extra }))
    }

    fn call(&mut self, function: &'static Function, operand: &Value) -> Result<Expr> {
        let name = function.name;
        let is_bare = operand.as_doc().is_none_or(Doc::starts_with_operator);
        let mut arguments: Vec<Option<Expr>> = match function.shape {
            Shape::Positional(0, 0) if operand.as_doc().is_some_and(Doc::is_empty) => Vec::new(),
            Shape::Positional(least, most) => {
                let count = operand.as_list().len();
                let (code, wanted) = match most {
                    _ if most == least => (16020, format!("exactly {least}")),
                    MANY => (16020, format!("at least {least}")),
                    _ => (28667, format!("{least} to {most}")),
                };
                ensure!(
                    (least..=most).contains(&count),
                    code,
                    "{name} takes {wanted} arguments, not {count}"
                );
                self.each(operand.as_list())?.into_iter().map(Some).collect()
            }
            Shape::NamedOrBare(_) if is_bare => {
                self.exactly::<1>(name, operand)?.into_iter().map(Some).collect()
            }
            Shape::Named(names) | Shape::NamedOrBare(names) => {
                let options = Options::of(name, operand, &names.replace('?', ""))?;
                let arguments = names.split(' ').map(|name| match name.strip_suffix('?') {
                    Some(optional) => {
                        options.any(optional)?.map(|spec| self.any(&spec)).transpose()
                    }
                    None => self.required(options, name).map(Some),
                });
                arguments.collect::<Result<_>>()?
            }
        };
        if name == "$getField" && arguments.get(1).is_none_or(Option::is_none) {
            arguments.truncate(1);
            arguments.push(Some(self.variable("CURRENT")?));
        }
        Ok(Expr::Call(function, arguments))
    }
}
