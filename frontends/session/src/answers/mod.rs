//! Runs text in any of the four languages, and gives every answer one shape: tables of JSON records.
//!
//! Whatever shows answers to a person, such as the command line or the web console, is a [`Sink`].

#[cfg(feature = "documents")]
mod documents;
#[cfg(feature = "series")]
mod series;
#[cfg(feature = "wide")]
mod wide;

use std::io;

use serde_json::{Map, Value as Json};

use crate::Session;

/// What a statement is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language<'a> {
    /// What people type into the MongoDB shell.
    Mongo,
    /// Cassandra's language.
    Cql,
    /// InfluxDB 2's language.
    Flux,
    /// InfluxDB 1's language.
    InfluxQl {
        /// The bucket that stands for its database.
        bucket: Option<&'a str>,
    },
}

/// Takes an answer as it is found. An error stops the statement.
pub trait Sink {
    /// A document or a row.
    fn record(&mut self, record: Map<String, Json>) -> io::Result<()>;

    /// An answer that is one value, such as a count.
    fn scalar(&mut self, value: &Json) -> io::Result<()>;

    /// Later records belong to another table. The one that ends may be empty.
    fn end_table(&mut self) -> io::Result<()>;
}

/// Why a statement stopped, in its own language's words.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant is named for where it arose")]
pub enum Error {
    #[error(transparent)]
    Sink(#[from] io::Error),
    #[cfg(feature = "documents")]
    #[error(transparent)]
    Mongo(#[from] crate::documents::Error),
    #[cfg(feature = "wide")]
    #[error(transparent)]
    Cql(#[from] crate::wide::Error),
    #[cfg(feature = "series")]
    #[error(transparent)]
    Flux(#[from] crate::series::flux::Error),
    #[cfg(feature = "series")]
    #[error(transparent)]
    InfluxQl(#[from] crate::series::influxql::Error),
    #[error("BEGIN has no COMMIT, so the transaction was rolled back")]
    LeftOpen,
    #[error("this build of Trefoil lacks that language")]
    LanguageAbsent,
}

impl Session {
    /// The same session, in which MongoDB's `db` stands for `name`. `None` keeps the current database.
    #[must_use]
    #[allow(unused_mut, unused_variables, reason = "a build may lack documents")]
    pub fn in_database(&self, name: Option<&str>) -> Self {
        let mut session = self.clone();
        #[cfg(feature = "documents")]
        name.into_iter().for_each(|name| session.use_database(name));
        session
    }

    /// Runs statements up to the first that fails. What they make current, or begin, stays so.
    #[allow(unreachable_patterns, unused_variables, reason = "a build may have any of the models")]
    pub fn answer(
        &mut self,
        language: Language,
        text: &str,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        match language {
            #[cfg(feature = "documents")]
            Language::Mongo => documents::answer(self, text, sink),
            #[cfg(feature = "wide")]
            Language::Cql => wide::answer(self, text, sink),
            #[cfg(feature = "series")]
            Language::Flux => series::answer_flux(self, text, sink),
            #[cfg(feature = "series")]
            Language::InfluxQl { bucket } => series::answer_influxql(self, bucket, text, sink),
            _ => Err(Error::LanguageAbsent),
        }
    }

    /// Like [`Session::answer`], for text that stands alone and so must end any transaction it begins.
    pub fn answer_alone(
        &self,
        language: Language,
        text: &str,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let mut own = self.within(self.scope.clone());
        let outcome = own.answer(language, text, sink);
        if own.rollback() { outcome.and(Err(Error::LeftOpen)) } else { outcome }
    }
}
