//! Refuses a file whose rows would overwrite each other, with nothing stored.

use anyhow::{Result, anyhow};
use trefoil_session::overwrites::Overwrite;

use super::batches::{Item, Stop};

/// The items that an import would store: those before the first bad one, which it reports itself.
pub(super) fn until_bad<T>(items: impl Iterator<Item = Item<T>>) -> impl Iterator<Item = (u64, T)> {
    items.map_while(|item| Some((item.position, item.content.ok()?)))
}

/// `shared` is what the two rows have in common, and `remedy` the flag that would tell them apart.
pub(super) fn refuse(found: &Overwrite, shared: &str, remedy: Option<String>) -> Result<()> {
    let Overwrite { earlier, columns, .. } = found;
    let remedy = remedy.map(|text| format!("{text}, or ")).unwrap_or_default();
    let cause = anyhow!(
        "it has the {shared} of line {earlier}, and would overwrite its {}; \
        give {remedy}--keep-last to let later rows win",
        columns.join(", ")
    );
    Err(Stop { position: found.later, cause, stored: 0 }.into())
}

/// `flag` with its `columns` and the one that it likely lacks.
pub(super) fn longer_flag(flag: &str, columns: &[String], found: &Overwrite) -> String {
    let Some(likely) = &found.likely_key else {
        return format!("{flag} if a column tells the rows apart");
    };
    let list = columns.iter().chain([likely]).map(String::as_str).collect::<Vec<_>>().join(",");
    let is_plain = list.chars().all(|letter| letter.is_alphanumeric() || "_,.-".contains(letter));
    let list = if is_plain { list } else { format!("'{}'", list.replace('\'', r"'\''")) };
    format!("{flag} {list} if {likely} tells the rows apart")
}
