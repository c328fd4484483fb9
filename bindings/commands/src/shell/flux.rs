//! Flux's imports and variables, kept from one statement to the next.
//!
//! A Flux value is a recipe that belongs to one script, so the shell keeps the text of each definition
//! and puts it before every later query.

use super::language::assigned;

/// A script must give some result, even one that only tries out a definition.
const NO_ROWS: &str = "buckets() |> limit(n: 0)";

#[derive(Clone, Default)]
pub(super) struct Definitions {
    imports: Vec<String>,
    others: Vec<String>,
}

impl Definitions {
    /// These and `statement`, if it is a definition. It takes the place of an earlier one of its name.
    pub(super) fn with(&self, statement: &str) -> Option<Self> {
        let mut extended = self.clone();
        if statement.starts_with("import ") {
            extended.imports.retain(|known| known != statement);
            extended.imports.push(statement.to_owned());
            return Some(extended);
        }
        let name = name_defined(statement)?;
        match extended.others.iter_mut().find(|known| name_defined(known) == Some(name)) {
            Some(known) => statement.clone_into(known),
            None => extended.others.push(statement.to_owned()),
        }
        Some(extended)
    }

    /// A script that fails if a definition is wrong.
    pub(super) fn trial(&self) -> String {
        self.before(NO_ROWS)
    }

    pub(super) fn before(&self, query: &str) -> String {
        let definitions = self.imports.iter().chain(&self.others).map(String::as_str);
        definitions.chain([query]).collect::<Vec<_>>().join("\n")
    }
}

fn name_defined(statement: &str) -> Option<&str> {
    assigned(statement.strip_prefix("option ").unwrap_or(statement))
}
