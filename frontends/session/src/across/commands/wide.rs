//! The command `cql`.

use trefoil_cql::{Param, Request, Spec};
use trefoil_mql::code::{BAD_VALUE, COMMAND_NOT_SUPPORTED, TYPE_MISMATCH};
use trefoil_mql::{Doc, Reply, Result, Value, bail, ensure, error};

use super::Call;
use crate::across::cql_values::{encode, failure, rows};

pub(super) fn cql(mut call: Call<'_>) -> Result<Reply> {
    if let Some(keyspace) = call.options.text("keyspace")? {
        call.session.use_keyspace(&keyspace);
    }
    let (session, params) = (&call.session, call.options.get("params"));
    let statement = session.cql_statement(&call.text, !params.is_nullish()).map_err(failure)?;
    ensure!(
        !statement.is_use(),
        COMMAND_NOT_SUPPORTED,
        "USE is not supported here; give 'keyspace'"
    );
    ensure!(
        statement.control().is_none(),
        COMMAND_NOT_SUPPORTED,
        "BEGIN, COMMIT and ROLLBACK are not supported here; use the driver's transaction"
    );
    let mut request = Request::default();
    if !params.is_nullish() {
        let shape = statement.shape(session.scope()).map_err(failure)?;
        request = Request { params: bind(&shape.markers, &params)?, shape: Some(shape), ..request };
    }
    let (outcome, context) = (session.run_cql(&statement, &request), call.context.clone());
    let rows = rows(outcome.map_err(failure)?).map(move |row| {
        context.step()?;
        Ok(Doc::from_neutral(row?)?.into())
    });
    Ok(call.cursor(Box::new(rows)))
}

/// Takes an array by position, and an object by the markers' names.
fn bind(markers: &[Spec], params: &Value) -> Result<Vec<Param>> {
    let values = match params {
        Value::Array(values) => values.to_vec(),
        Value::Doc(named) => {
            if let Some(name) = named.names().find(|name| markers.iter().all(|it| it.name != *name))
            {
                bail!(BAD_VALUE, "the statement has no bind marker '{name}'");
            }
            let value = |Spec { name, .. }: &Spec| {
                named
                    .get(name)
                    .present()
                    .ok_or_else(|| error!(BAD_VALUE, "'params' lacks '{name}'"))
            };
            markers.iter().map(value).collect::<Result<_>>()?
        }
        other => {
            bail!(TYPE_MISMATCH, "'params' is an array or an object, not {}", other.type_name())
        }
    };
    let (wanted, given) = (markers.len(), values.len());
    ensure!(
        wanted == given,
        BAD_VALUE,
        "the statement has {wanted} bind markers, but got {given} values"
    );
    let param = |(marker, value): (&Spec, Value)| {
        let encoded = encode(&marker.ty, &value.to_neutral()?);
        let encoded = encoded.map_err(|cause| error!(TYPE_MISMATCH, "{}: {cause}", marker.name))?;
        Ok(encoded.map_or(Param::Null, Param::Value))
    };
    markers.iter().zip(values).map(param).collect()
}
