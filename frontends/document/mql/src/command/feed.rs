//! `changeFeed`, Trefoil's own command: shows what the feed keeps, and switches it on or off.

use std::time::Duration;

use trefoil_engine::feed::{self, Retention};

use super::{Call, Reply};
use crate::{Result, Value, code, doc, ensure};

pub(super) fn configure(call: &Call<'_>) -> Result<Reply> {
    let (options, scope) = (call.options(), call.request.scope);
    let choices = [("on", Some(true)), ("off", Some(false)), ("status", None)];
    let switch = options.choice("changeFeed", &choices)?.flatten();
    let (seconds, bytes) = (options.count("maxSeconds")?, options.count("maxBytes")?);
    ensure!(
        switch == Some(true) || seconds.or(bytes).is_none(),
        code::INVALID_OPTIONS,
        "maxSeconds and maxBytes go with changeFeed: 'on'"
    );
    ensure!(
        switch.is_none() || scope.transaction().is_none(),
        code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
        "the change feed cannot be switched in a transaction"
    );
    match switch {
        Some(true) => {
            let old = feed::retention(scope)?.unwrap_or_default();
            let age = seconds.map_or(old.age, Duration::from_secs);
            let new = Retention::new().max_age(age).max_bytes(bytes.unwrap_or(old.bytes));
            feed::switch_on(scope, new)?;
        }
        Some(false) => feed::switch_off(scope)?,
        None => {}
    }
    let kept = feed::retention(scope)?;
    Ok(Reply::Doc(doc! {
        "on": kept.is_some(),
        "maxSeconds": kept.map(|kept| Value::count(kept.age.as_secs())),
        "maxBytes": kept.map(|kept| Value::count(kept.bytes)),
    }))
}
