//! Built-in functions, operators and casts. Each is resolved once, at planning, into a closure over fixed types.

pub(crate) mod aggregate;
mod arithmetic;
mod cast;
mod number;
mod time;

use std::sync::Arc;

pub(crate) use arithmetic::{negation, operator};
pub(crate) use cast::cast;
use trefoil_wide::schema::Schema;
use trefoil_wide::value::{self, composite, json};
use trefoil_wide::{Error, Result, Type, Value, invalid, token};

use crate::run::Run;
use aggregate::Aggregate;

pub(crate) type Body = Arc<dyn Fn(&[Option<Value>], &Run) -> Result<Option<Value>> + Send + Sync>;

/// One overload of a function.
pub(crate) struct Function {
    pub parameters: Vec<Type>,
    pub returns: Type,
    pub body: Body,
}

impl Function {
    /// A function that gives null when any argument is null, or is empty and of a type where that means nothing.
    fn strict(
        parameters: Vec<Type>,
        returns: Type,
        body: impl Fn(&[Value], &Run) -> Result<Value> + Send + Sync + 'static,
    ) -> Function {
        let may_be_empty: Vec<bool> =
            parameters.iter().map(|ty| ty.is_text() || *ty == Type::Blob).collect();
        let body: Body = Arc::new(move |arguments, run| {
            let present = arguments.iter().zip(&may_be_empty).map(|(argument, may_be_empty)| {
                argument.clone().filter(|value| *may_be_empty || !value.is_empty())
            });
            present.collect::<Option<Vec<_>>>().map(|values| body(&values, run)).transpose()
        });
        Function { parameters, returns, body }
    }

    fn unary(
        from: &Type,
        to: Type,
        body: impl Fn(&Value) -> Result<Value> + Send + Sync + 'static,
    ) -> Function {
        Function::strict(vec![from.clone()], to, move |arguments, _| body(&arguments[0]))
    }

    /// A function of one argument that sees nulls, and may give one.
    fn lenient(
        from: &Type,
        to: Type,
        body: impl Fn(Option<&Value>) -> Result<Option<Value>> + Send + Sync + 'static,
    ) -> Function {
        Function {
            parameters: vec![from.clone()],
            returns: to,
            body: Arc::new(move |arguments, _| body(arguments[0].as_ref())),
        }
    }
}

/// Reports a refusal from inside a function as that function's failure.
fn failure(function: &str) -> impl Fn(Error) -> Error {
    move |cause| Error::Function { function: function.to_owned(), cause: cause.to_string() }
}

/// Finds the overload for arguments of these types. A type is unknown for a marker, and a best guess for a literal.
pub(crate) fn resolve(
    name: &str,
    arguments: &[Option<Type>],
    expected: Option<&Type>,
    schema: &Schema,
) -> Result<Function> {
    // Cassandra 5 has each function in snake case, and most also run together.
    let plain = name.replace('_', "");
    if plain.starts_with("mask") || plain.starts_with("similarity") {
        return Err(Error::Unsupported(format!(
            "{name}: it has no data masking and no vector search"
        )));
    }
    let first = arguments.first().and_then(Option::as_ref);
    let function = match plain.as_str() {
        "token" => Some(token_of(schema)),
        "uuid" => Some(Function::strict(Vec::new(), Type::Uuid, |_, _| {
            Ok(value::uuid(uuid::Uuid::new_v4()))
        })),
        "tojson" => first.map(to_json),
        "fromjson" => expected.map(from_json),
        "abs" | "round" | "exp" | "log" | "log10" => {
            first.or(expected).and_then(|ty| arithmetic::math(&plain, ty))
        }
        _ => time::resolve(&plain, arguments)
            .or_else(|| blob_conversion(&plain))
            .or_else(|| first.and_then(|ty| over_collection(&plain, ty))),
    };
    function.filter(|function| function.parameters.len() == arguments.len()).ok_or_else(|| {
        let types: Vec<String> =
            arguments.iter().map(|ty| ty.as_ref().map_or("?".into(), Type::to_string)).collect();
        invalid!("there is no function {name}({})", types.join(", "))
    })
}

pub(crate) fn token_of(schema: &Schema) -> Function {
    let body: Body = Arc::new(|parts, _| {
        Ok(parts.iter().cloned().collect::<Option<Vec<_>>>().map(|key| value::bigint(token(&key))))
    });
    let parameters = schema.partition_key().iter().map(|column| column.ty.clone()).collect();
    Function { parameters, returns: Type::BigInt, body }
}

fn to_json(ty: &Type) -> Function {
    let source = ty.clone();
    Function::lenient(ty, Type::Text, move |value| Ok(Some(json::format(&source, value)?.into())))
}

fn from_json(ty: &Type) -> Function {
    let target = ty.clone();
    Function::lenient(&Type::Text, ty.clone(), move |text| match text {
        Some(text) => {
            json::parse(&target, &String::from_utf8_lossy(text)).map_err(failure("from_json"))
        }
        None => Ok(None),
    })
}

fn blob_conversion(name: &str) -> Option<Function> {
    if let Some(from) = name.strip_suffix("asblob").and_then(Type::native) {
        return Some(Function::lenient(&from, Type::Blob, |value| Ok(value.cloned())));
    }
    let to = Type::native(name.strip_prefix("blobas")?)?;
    Some(Function::unary(&Type::Blob, to.clone(), move |bytes| value::checked(&to, bytes.clone())))
}

fn over_collection(name: &str, ty: &Type) -> Option<Function> {
    let source = ty.clone();
    let items = move |value: &Value| composite::items(&source, value);
    let half_of_map = |skipped: usize, returns: Type| {
        let items = items.clone();
        Function::unary(ty, returns.clone(), move |map| {
            Ok(composite::collection(&returns, items(map)?.iter().skip(skipped).step_by(2)))
        })
    };
    Some(match (name, ty) {
        ("mapkeys", Type::Map(key, _)) => half_of_map(0, Type::Set(key.clone())),
        ("mapvalues", Type::Map(_, value)) => half_of_map(1, Type::List(value.clone())),
        ("collectioncount", _) if ty.is_collection() => {
            Function::unary(ty, Type::Int, |value| Ok(value.slice(..value.len().min(4))))
        }
        (_, Type::List(element) | Type::Set(element)) => {
            let aggregate = Aggregate::resolve(name.strip_prefix("collection")?, element)?.ok()?;
            Function::lenient(ty, aggregate.returns(), move |value| {
                let Some(value) = value else { return Ok(None) };
                let mut state = aggregate.start();
                items(value)?.into_iter().try_for_each(|item| state.add(Some(item)))?;
                state.finish()
            })
        }
        _ => return None,
    })
}
