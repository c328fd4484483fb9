//! A collection or a view as a source of rows.

use std::sync::Arc;

use trefoil_common::{
    Condition, Error, Kind, Name, Result, Row, RowSource, Rows, Test, Value as Neutral,
};
use trefoil_engine::{Scope, Transaction};
use trefoil_mql::{self as mql, CollectionRef, Doc, Text, Value, code, doc};

struct Collection {
    scope: Scope,
    database: Text,
    name: Text,
    is_view: bool,
    is_capped: bool,
}

pub(super) fn open(tx: &Transaction, database: &str, name: &str) -> Result<Arc<dyn RowSource>> {
    let (scope, database) = (tx.scope(), Text::from(database));
    let options = CollectionRef::new(&scope, &database, name).and_then(|it| it.options());
    let options = options.map_err(failure)?.unwrap_or_default();
    Ok(Arc::new(Collection {
        scope,
        database,
        name: name.into(),
        is_view: !options.get("viewOn").is_missing(),
        is_capped: options.get("capped").is_truthy(),
    }))
}

fn failure(error: mql::Error) -> Error {
    match (error.cause(), error.code()) {
        (Some(cause), _) => cause.clone().into(),
        (_, code::EXCEEDED_MEMORY_LIMIT) => Kind::TooLarge.because(error),
        (_, code::COMMAND_NOT_SUPPORTED) => Kind::Unsupported.because(error),
        _ => Kind::Invalid.because(error),
    }
}

impl RowSource for Collection {
    fn read(&self, conditions: &[Condition], columns: Option<&[Name]>) -> Result<Rows> {
        let filters: Vec<Value> = conditions.iter().filter_map(filter).collect();
        let mut stages = Vec::new();
        // An index would lose the order of a capped collection for good.
        if !filters.is_empty() && !self.is_capped {
            stages.push(doc! { "$match": doc! { "$and": filters } });
            if !self.is_view {
                // The stage between keeps the planner from trading the filter's index for the sort's.
                stages.push(doc! { "$replaceWith": "$$ROOT" });
                stages.push(doc! { "$sort": doc! { "_id": 1 } });
            }
        }
        let stages = Vec::from_iter(stages.into_iter().map(Value::Doc));
        let collection = CollectionRef::new(&self.scope, &self.database, self.name.clone());
        let rows = collection.and_then(|it| it.aggregate(&stages)).map_err(failure)?;
        let columns = columns.map(<[Name]>::to_vec);
        Ok(Box::new(rows.map(move |found| {
            let mut row = Row::new();
            found
                .and_then(|found| flatten("", &found.doc, columns.as_deref(), &mut row))
                .map_err(failure)?;
            Ok(row)
        })))
    }

    fn has_index(&self, column: &str) -> bool {
        column == "_id" && !self.is_view && !self.is_capped
    }
}

/// A dot within a name gets a backslash, so that a column stands for one path only.
fn flatten(prefix: &str, doc: &Doc, wanted: Option<&[Name]>, row: &mut Row) -> mql::Result<()> {
    let mut seen = std::collections::HashSet::new();
    for (name, value) in doc.iter().filter(|field| seen.insert(field.0.clone())) {
        let column = [prefix, &name.replace('\\', "\\\\").replace('.', "\\.")].concat();
        if wanted.is_some_and(|names| !names.iter().any(|name| name.starts_with(&column))) {
            continue;
        }
        match value {
            Value::Doc(inner) => flatten(&(column + "."), &inner, wanted, row)?,
            other => row.push((column.into(), other.to_neutral()?)),
        }
    }
    Ok(())
}

fn filter(Condition { column, test, or_null }: &Condition) -> Option<Value> {
    let is_plain = |part: &str| !part.is_empty() && !part.contains(['\\', '$', '\0']);
    if *or_null || !column.split('.').all(is_plain) {
        return None;
    }
    let limit = |value: &Neutral| match value {
        Neutral::Int(_) | Neutral::Float(_) | Neutral::Time(_) => {
            Value::from_neutral(value.clone()).ok()
        }
        _ => None,
    };
    let test = match test {
        Test::Among(values) => {
            doc! { "$in": values.iter().map(stored_forms).collect::<Option<Vec<_>>>()?.concat() }
        }
        Test::AtLeast(value) => doc! { "$gte": limit(value)? },
        Test::AtMost(value) => doc! { "$lte": limit(value)? },
    };
    Some(Doc::from_fields(vec![((**column).into(), test.into())]).into())
}

/// Every stored value that a reader may take for this one, if they can be listed.
fn stored_forms(value: &Neutral) -> Option<Vec<Value>> {
    let mut forms = vec![Value::from_neutral(value.clone()).ok()?];
    match value {
        // So arrays, binary data and the types that only BSON has are printed.
        Neutral::Text(text) if text.starts_with(['[', '{']) || text.starts_with("0x") => {
            return None;
        }
        Neutral::Text(text) => {
            forms.extend(text.parse().ok().map(Value::ObjectId));
            forms.extend(text.parse().ok().map(Value::Decimal));
            let id = Neutral::parse_uuid(text).map(Neutral::Uuid);
            forms.extend(id.and_then(|id| Value::from_neutral(id).ok()));
        }
        Neutral::Int(number) => forms.push(Value::Double(*number as f64)),
        _ => {}
    }
    Some(forms)
}
