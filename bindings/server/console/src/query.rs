//! The call that runs text in one of the four languages.

use std::io;

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use trefoil_session::answers::{Language, Sink};
use trefoil_session::{Session, parsed};

/// The most that one answer holds. A browser could not show more.
const MOST_RECORDS: usize = 10_000;
const MOST_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
pub(crate) struct Query {
    language: Spoken,
    text: String,
    /// What `db` stands for in MongoDB's syntax, or InfluxQL's database.
    database: Option<String>,
    organization: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Spoken {
    Mongo,
    Cql,
    Flux,
    InfluxQl,
}

/// What came before a failure is answered too, beside the failure.
pub(crate) fn run(session: &Session, query: &Query) -> Json {
    let database = query.database.as_deref();
    let session = session.in_organization(query.organization.as_deref()).in_database(database);
    let language = match query.language {
        Spoken::Mongo => Language::Mongo,
        Spoken::Cql => Language::Cql,
        Spoken::Flux => Language::Flux,
        Spoken::InfluxQl => Language::InfluxQl { bucket: database },
    };
    // The series languages count their own statements.
    let is_counted = matches!(query.language, Spoken::Flux | Spoken::InfluxQl);
    let bytes = if is_counted { 0 } else { parsed::statement_bytes(query.text.as_bytes()) };
    let _parsed = match session.scope().request().reserve_parsed(bytes) {
        Ok(memory) => memory,
        Err(error) => return json!({"results": [], "isCut": false, "error": error.to_string()}),
    };
    let mut answer = Answer::default();
    let failure = session.answer_alone(language, &query.text, &mut answer).err();
    answer.close_table();
    let error = failure.filter(|_| !answer.is_cut).map(|error| error.to_string());
    json!({"results": answer.results, "isCut": answer.is_cut, "error": error})
}

#[derive(Default)]
struct Answer {
    results: Vec<Json>,
    table: Vec<Json>,
    records: usize,
    bytes: usize,
    is_cut: bool,
}

impl Answer {
    fn make_room(&mut self, value: &Json) -> io::Result<()> {
        self.is_cut = self.records == MOST_RECORDS || self.bytes >= MOST_BYTES;
        self.records += 1;
        self.bytes += value.to_string().len();
        if self.is_cut { Err(io::Error::other("the answer is full")) } else { Ok(()) }
    }

    fn close_table(&mut self) {
        if !self.table.is_empty() {
            self.results.push(json!({"records": std::mem::take(&mut self.table)}));
        }
    }
}

impl Sink for Answer {
    fn record(&mut self, record: Map<String, Json>) -> io::Result<()> {
        let record = Json::Object(record);
        self.make_room(&record)?;
        self.table.push(record);
        Ok(())
    }

    fn scalar(&mut self, value: &Json) -> io::Result<()> {
        self.make_room(value)?;
        self.close_table();
        self.results.push(json!({"value": value}));
        Ok(())
    }

    fn end_table(&mut self) -> io::Result<()> {
        self.close_table();
        Ok(())
    }
}
