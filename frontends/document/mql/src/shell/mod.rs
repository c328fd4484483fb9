//! What people type into the MongoDB shell, translated to commands.
//!
//! This is not JavaScript. A statement is a chain of method calls on `db` whose arguments are
//! literals, such as `db.quakes.find({mag: {$gte: 4.5}}).sort({mag: -1}).limit(3)`, or else a value.
//! Either may be given to a variable.

mod call;
mod constructors;
mod methods;
mod run;
mod syntax;
mod variables;
mod writes;

pub use self::methods::{COLLECTION_METHODS, CURSOR_METHODS, DATABASE_METHODS};
pub use self::run::{State, Values, run};
use self::syntax::{Reader, Sentence};
pub use self::variables::{Extraction, Variables};
use crate::{Doc, Result, Text, Value};

/// One statement of a script.
#[derive(Debug, PartialEq)]
pub enum Statement {
    /// `use name`.
    Use(Text),
    /// A command to run.
    Run {
        /// The database, if it is not the current one.
        database: Option<Text>,
        /// The command. Where it names a namespace, [`CURRENT_DATABASE`] stands for the database.
        command: Doc,
        /// The part of the reply that the statement is for.
        wanted: Wanted,
    },
    /// A value that needs no command.
    Show(Value),
    /// One value made of what a statement shows, for a variable or else to be shown.
    Extract {
        /// The statement.
        source: Box<Statement>,
        /// How the value is made.
        extraction: Extraction,
        /// The variable.
        target: Option<Text>,
    },
}

/// The part of a reply that the shell shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    /// The cursor's documents, or else the whole reply.
    Everything,
    /// One field of each of the cursor's documents.
    EachField(&'static str),
    /// One field of the reply. An array stands for its elements.
    Field(&'static str),
    /// The `n` of the cursor's only document; 0 if it has none.
    Count,
    /// What a write did.
    WriteSummary,
}

/// In `renameCollection`, the prefix of a namespace in the statement's own database.
pub const CURRENT_DATABASE: &str = "$db.";

/// Statements that are separated by semicolons or line breaks.
pub struct Script<'a>(Reader<'a>);

impl<'a> Script<'a> {
    /// `now` is `new Date()`.
    pub fn new(text: &'a str, now: i64) -> Self {
        Self(Reader::new(text, now))
    }

    /// Parses as far as it can before anything has run: through the next assignment, or to the end.
    pub fn next_statements(&mut self, variables: &Variables) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        self.0.variables = variables.clone();
        while let Some((target, sentence)) = self.0.statement()? {
            let assigns = target.is_some();
            statements.push(translate(target, sentence)?);
            if assigns {
                break;
            }
        }
        Ok(statements)
    }
}

fn translate(target: Option<Text>, sentence: Sentence) -> Result<Statement> {
    let (source, extraction) = match sentence {
        Sentence::Value(value) => (Statement::Show(value), Extraction::default()),
        Sentence::Chain(mut chain) => {
            let extraction = Extraction::split_from(&mut chain);
            (methods::translate(&chain)?, extraction)
        }
    };
    Ok(if target.is_none() && extraction.is_whole() {
        source
    } else {
        Statement::Extract { source: source.into(), extraction, target }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, now: i64) -> Result<Vec<Statement>> {
        Script::new(text, now).next_statements(&Variables::default())
    }

    fn command(text: &str) -> String {
        match parse(text, 0).unwrap().pop() {
            Some(Statement::Run { command, .. }) => command.to_string(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_chain_of_cursor_methods_becomes_one_find() {
        assert_eq!(
            command(
                "db.a.b.find({n: {$gte: 4.5}, 'x.y': /^a\\/b/i}, {_id: 0,})\n  .sort({n: -1}) // top\n.limit(3);"
            ),
            r#"{ find: "a.b", filter: { n: { $gte: 4.5 }, x.y: /^a\/b/i }, projection: { _id: 0 }, sort: { n: -1 }, limit: 3 }"#
        );
    }

    #[test]
    fn the_old_write_methods_take_flags_or_options() {
        let expected = r#"{ update: "c", updates: [ { q: {}, u: { $inc: { n: 1 } }, multi: true, upsert: false } ] }"#;
        assert_eq!(command("db.c.update({}, {$inc: {n: 1}}, false, true)"), expected);
        assert_eq!(
            command("db.c.update({}, {$inc: {n: 1}}, {multi: true, upsert: false})"),
            expected
        );
        assert_eq!(command("db.c.remove({a: 1}, true)"), command("db.c.deleteOne({a: 1})"));
        assert_eq!(
            command("db.c.remove({a: 1}, {justOne: false})"),
            command("db['c'].deleteMany({a: 1})")
        );
    }

    #[test]
    fn a_mistake_is_reported_with_its_place_or_a_suggestion() {
        let message = |text| parse(text, 0).unwrap_err().to_string();
        assert!(message("db.c.find({a: 1,\n b 2})").contains("line 2, column 4"));
        assert!(message("db.c.fnid()").contains("Did you mean find?"));
        assert!(message(&format!("db.c.find({})", "[".repeat(10_000))).contains("nested"));
    }
}
