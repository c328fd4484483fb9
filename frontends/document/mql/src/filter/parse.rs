//! From a filter document to a tree of conditions.

use super::{Comparison, Node, Pattern, Schema, Test, ValueSet};
use crate::code::{BAD_VALUE, COMMAND_NOT_SUPPORTED, FAILED_TO_PARSE, TYPE_MISMATCH};
use crate::expr::Expr;
use crate::path::is_operator;
use crate::search::Search;
use crate::value::TYPE_NAMES;
use crate::{Context, Doc, Path, Result, Value, bail, ensure, error, suggestion};

const TOP_LEVEL: &str =
    "$and $or $nor $expr $jsonSchema $text $comment $where $sampleRate $alwaysTrue $alwaysFalse";
const FIELD_LEVEL: &str = "$eq $ne $lt $lte $gt $gte $in $nin $not $exists $type $regex $options \
    $mod $size $all $elemMatch $bitsAllSet $bitsAnySet $bitsAllClear $bitsAnyClear";
const GEO: &str =
    "$near $nearSphere $geoNear $geoWithin $geoIntersects $within $maxDistance $minDistance";

/// Where in the filter a condition stands.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Level {
    /// Reached through `$and` and `$or` alone.
    Top,
    /// Inside `$nor`.
    Negated,
    /// Inside `$elemMatch`.
    Element,
}

pub(super) struct Parser<'a> {
    context: &'a Context,
    /// The constant that takes the place of `$text` in the tree.
    search_holds: bool,
    pub(super) search: Option<Search>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(context: &'a Context, search_holds: bool) -> Self {
        Self { context, search_holds, search: None }
    }

    pub(super) fn document(&mut self, spec: &Doc, level: Level) -> Result<Node> {
        let nodes = spec.iter().map(|(name, operand)| {
            self.context.count_field(&name, &operand)?;
            if is_operator(&name) {
                return self.top_level(&name, &operand, level);
            }
            let path = Path::new(name)?;
            match operand {
                Value::Doc(operators) if is_condition(&operators) => {
                    self.operators(&path, &operators)
                }
                literal => Ok(Node::Field(path, self.literal_test(literal)?)),
            }
        });
        Ok(Node::all(nodes.collect::<Result<_>>()?))
    }

    fn top_level(&mut self, name: &str, operand: &Value, level: Level) -> Result<Node> {
        if matches!(name, "$expr" | "$text" | "$jsonSchema") {
            ensure!(
                level < Level::Element,
                BAD_VALUE,
                "{name} applies only to the top-level document"
            );
        }
        let inside_nor = if level == Level::Top { Level::Negated } else { level };
        Ok(match name {
            "$and" => Node::all(self.clauses(name, operand, level)?),
            "$or" => {
                let mut branches = self.clauses(name, operand, level)?;
                branches.retain(|branch| !branch.never_holds());
                <[Node; 1]>::try_from(branches).map_or_else(Node::Or, |[only]| only)
            }
            "$nor" => Node::Or(self.clauses(name, operand, inside_nor)?).negated(),
            "$expr" => Node::Expr(Expr::parse(operand, self.context)?),
            "$jsonSchema" => Node::Schema(Box::new(Schema::parse(operand, self.context)?)),
            "$text" => {
                ensure!(level == Level::Top, BAD_VALUE, "$text is not allowed inside $nor");
                ensure!(self.search.is_none(), BAD_VALUE, "Too many text expressions");
                self.search = Some(Search::parse(operand, self.context)?);
                if self.search_holds { Node::And(Vec::new()) } else { Node::Or(Vec::new()) }
            }
            "$sampleRate" => match operand.as_f64() {
                Some(rate @ 0.0..=1.0) => Node::Sample(rate),
                _ => bail!(BAD_VALUE, "$sampleRate takes a number from 0 to 1"),
            },
            "$comment" | "$alwaysTrue" => Node::And(Vec::new()),
            "$alwaysFalse" => Node::Or(Vec::new()),
            "$where" => bail!(
                COMMAND_NOT_SUPPORTED,
                "$where is not supported: Trefoil runs no JavaScript. Use $expr"
            ),
            _ => {
                let hint = suggestion(name, TOP_LEVEL.split(' '));
                bail!(BAD_VALUE, "unknown top level operator: {name}{hint}")
            }
        })
    }

    fn clauses(&mut self, name: &str, operand: &Value, level: Level) -> Result<Vec<Node>> {
        let clauses = operand.as_array().filter(|clauses| !clauses.is_empty());
        let clauses =
            clauses.ok_or_else(|| error!(BAD_VALUE, "{name} must be a non-empty array"))?;
        self.context.count(clauses.len() * 2 * size_of::<Node>())?;
        let parse = |clause: &Value| match clause {
            Value::Doc(clause) => self.document(clause, level),
            _ => bail!(BAD_VALUE, "the entries of {name} must be objects"),
        };
        clauses.iter().map(parse).collect()
    }

    fn operators(&mut self, path: &Path, operators: &Doc) -> Result<Node> {
        let nodes =
            operators.iter().map(|(name, operand)| self.operator(path, &name, operand, operators));
        Ok(Node::all(nodes.collect::<Result<_>>()?))
    }

    fn operator(
        &mut self,
        path: &Path,
        name: &str,
        operand: Value,
        siblings: &Doc,
    ) -> Result<Node> {
        self.context.count_field(path.as_str(), &operand)?;
        let field = |test| Node::Field(path.clone(), test);
        let is_regex = matches!(operand, Value::Regex(_));
        if let Some(comparison) = Comparison::named(name) {
            let allowed = comparison == Comparison::Eq || !is_regex;
            ensure!(allowed, BAD_VALUE, "{name} on '{path}' cannot take a regular expression");
            return Ok(field(compare_test(comparison, operand)?));
        }
        Ok(match name {
            "$ne" if is_regex => bail!(BAD_VALUE, "$ne cannot take a regular expression; use $not"),
            "$ne" => field(compare_test(Comparison::Eq, operand)?).negated(),
            "$in" => field(self.membership(name, &operand)?),
            "$nin" => field(self.membership(name, &operand)?).negated(),
            "$exists" if operand.is_truthy() => field(Test::Exists),
            "$exists" => field(Test::Exists).negated(),
            "$type" => field(Test::Type(type_codes(&operand)?)),
            "$regex" => {
                field(Test::Regex(regex(&operand, &siblings.get("$options"))?.kept(self.context)?))
            }
            "$options" if siblings.contains("$regex") => Node::And(Vec::new()),
            "$options" => bail!(BAD_VALUE, "$options needs a $regex"),
            "$mod" => field(modulo(&operand)?),
            "$size" => match operand.as_i32().map(usize::try_from) {
                Some(Ok(size)) => field(Test::Size(size)),
                _ => bail!(
                    BAD_VALUE,
                    "$size takes a whole number that is not negative, not {operand}"
                ),
            },
            "$bitsAllSet" | "$bitsAnySet" | "$bitsAllClear" | "$bitsAnyClear" => {
                if let Value::Binary(_, mask) = &operand {
                    let ones: usize = mask.iter().map(|byte| byte.count_ones() as usize).sum();
                    self.context.count(2 * ones * size_of::<u32>())?;
                }
                field(Test::Bits {
                    all: name.contains("All"),
                    set: name.ends_with("Set"),
                    positions: bit_positions(name, &operand)?,
                })
            }
            "$all" => self.all(path, &operand)?,
            "$elemMatch" => field(self.element_match(path, &operand)?),
            "$not" => match operand {
                Value::Regex(_) => field(self.literal_test(operand)?).negated(),
                Value::Doc(inner) if !inner.is_empty() => self.operators(path, &inner)?.negated(),
                _ => bail!(BAD_VALUE, "$not needs a regular expression or a non-empty object"),
            },
            _ if GEO.split(' ').any(|geo| geo == name) => {
                bail!(COMMAND_NOT_SUPPORTED, "{name} is not supported: Trefoil has no geo queries")
            }
            _ => bail!(
                BAD_VALUE,
                "unknown operator: {name}{}",
                suggestion(name, FIELD_LEVEL.split(' '))
            ),
        })
    }

    fn membership(&self, name: &str, operand: &Value) -> Result<Test> {
        let Value::Array(items) = operand else { bail!(BAD_VALUE, "{name} needs an array") };
        let mut patterns = Vec::new();
        for item in items.iter() {
            match item {
                Value::Regex(regex) => {
                    patterns.push(Pattern::new(&regex.0, &regex.1)?.kept(self.context)?)
                }
                Value::Undefined => bail!(BAD_VALUE, "{name} cannot hold undefined"),
                Value::Doc(doc) if is_condition(doc) => {
                    bail!(BAD_VALUE, "cannot nest $ under {name}")
                }
                _ => {}
            }
        }
        Ok(Test::In(ValueSet::new(items, self.context)?, patterns))
    }

    fn literal_test(&self, literal: Value) -> Result<Test> {
        match literal {
            Value::Regex(regex) => {
                Ok(Test::Regex(Pattern::new(&regex.0, &regex.1)?.kept(self.context)?))
            }
            other => compare_test(Comparison::Eq, other),
        }
    }

    fn all(&mut self, path: &Path, operand: &Value) -> Result<Node> {
        let items = operand.as_array().ok_or_else(|| error!(BAD_VALUE, "$all needs an array"))?;
        let Some(first) = items.first() else { return Ok(Node::Or(Vec::new())) };
        let by_element = !first.get("$elemMatch").is_missing();
        let nodes = items.iter().map(|item| {
            self.context.count_field(path.as_str(), &Value::Missing)?;
            let test = match item.get("$elemMatch").present() {
                Some(condition) if by_element => self.element_match(path, &condition)?,
                _ if by_element || item.as_doc().is_some_and(is_condition) => {
                    bail!(BAD_VALUE, "$all takes either values or $elemMatch conditions")
                }
                _ => self.literal_test(item.clone())?,
            };
            Ok(Node::Field(path.clone(), test))
        });
        Ok(Node::all(nodes.collect::<Result<_>>()?))
    }

    fn element_match(&mut self, path: &Path, operand: &Value) -> Result<Test> {
        let Value::Doc(spec) = operand else { bail!(BAD_VALUE, "$elemMatch needs an object") };
        Ok(if is_value_condition(spec) {
            Test::ElementValue(Box::new(self.operators(path, spec)?))
        } else {
            Test::ElementFields(Box::new(self.document(spec, Level::Element)?))
        })
    }
}

/// Whether a document holds operators, and is not a value to compare with.
fn is_condition(doc: &Doc) -> bool {
    doc.names().next().is_some_and(is_operator)
}

/// Whether a document holds operators that apply to one value, such as `{$gt: 1}`.
pub(crate) fn is_value_condition(doc: &Doc) -> bool {
    is_condition(doc) && !TOP_LEVEL.split(' ').any(|name| doc.names().next() == Some(name))
}

fn compare_test(comparison: Comparison, operand: Value) -> Result<Test> {
    ensure!(!matches!(operand, Value::Undefined), BAD_VALUE, "cannot compare to undefined");
    Ok(Test::Compare(comparison, operand))
}

fn regex(pattern: &Value, options: &Value) -> Result<Pattern> {
    let options = match options {
        Value::Missing => "",
        Value::String(options) => options,
        _ => bail!(BAD_VALUE, "$options has to be a string"),
    };
    match pattern {
        Value::String(pattern) => Pattern::new(pattern, options),
        Value::Regex(regex) if options.is_empty() => Pattern::new(&regex.0, &regex.1),
        Value::Regex(regex) if regex.1.is_empty() => Pattern::new(&regex.0, options),
        Value::Regex(_) => bail!(51075, "options set in both $regex and $options"),
        _ => bail!(BAD_VALUE, "$regex has to be a string"),
    }
}

fn modulo(operand: &Value) -> Result<Test> {
    let Some([divisor, remainder]) = operand.as_array() else {
        bail!(BAD_VALUE, "$mod takes an array of a divisor and a remainder");
    };
    match (divisor.truncated(), remainder.truncated()) {
        (Some(0), _) => bail!(BAD_VALUE, "the divisor of $mod cannot be 0"),
        (Some(divisor), Some(remainder)) => Ok(Test::Mod(divisor, remainder)),
        _ => bail!(BAD_VALUE, "$mod takes finite numbers, not {operand}"),
    }
}

/// The type numbers that a name, a number or an array of them stands for.
pub(super) fn type_codes(operand: &Value) -> Result<Vec<u8>> {
    let mut codes = Vec::new();
    for item in operand.as_list() {
        let number = item.as_whole().map(|number| if number == -1 { 255 } else { number });
        let named = |&&(code, name): &&(u8, &str)| {
            item.as_str() == Some(name) || number == Some(code.into())
        };
        match TYPE_NAMES.iter().find(named) {
            Some(&(code, _)) => codes.push(code),
            None if item.as_str() == Some("number") => codes.extend([1, 16, 18, 19]),
            None if item.is_number() || item.as_str().is_some() => {
                bail!(BAD_VALUE, "unknown type {item}")
            }
            None => bail!(TYPE_MISMATCH, "a type is a number or a string, not {item}"),
        }
    }
    Ok(codes)
}

fn bit_positions(name: &str, operand: &Value) -> Result<Vec<u32>> {
    let set_in = |bytes: &[u8]| {
        (0..bytes.len() as u32 * 8)
            .filter(|bit| bytes[*bit as usize / 8] >> (bit % 8) & 1 == 1)
            .collect()
    };
    match operand {
        Value::Binary(_, bytes) => Ok(set_in(bytes)),
        Value::Array(items) => items
            .iter()
            .map(|item| item.as_i32().and_then(|position| u32::try_from(position).ok()))
            .collect::<Option<_>>()
            .ok_or_else(|| {
                error!(BAD_VALUE, "the positions of {name} must be whole and not negative")
            }),
        _ if operand.is_number() => match operand.as_whole() {
            Some(mask @ 0..) => Ok(set_in(&mask.to_le_bytes())),
            _ => bail!(FAILED_TO_PARSE, "the mask of {name} must be whole and not negative"),
        },
        _ => bail!(BAD_VALUE, "{name} takes an array, a number or binary data"),
    }
}
