//! Tells which language a statement is in: by its first words, and where CQL and InfluxQL look alike,
//! by what it names.

use std::sync::LazyLock;

use regex::Regex;

use trefoil_files::text::pattern;

const SQL_VERBS: &str = "select insert update delete create alter drop truncate describe desc grant revoke list explain";
const INFLUXQL_NOUNS: &str = "database retention measurement series continuous shard subscription";
pub(super) const CONTROL_WORDS: [&str; 4] = ["begin", "commit", "rollback", "use"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tongue {
    Mongo,
    Cql,
    Flux,
    InfluxQl,
}

/// A statement taken apart: `name: .language body`.
#[derive(Clone, Copy)]
pub(super) struct Prefixed<'a> {
    /// Empty for the unnamed transaction.
    pub(super) transaction: &'a str,
    pub(super) tongue: Option<Tongue>,
    pub(super) body: &'a str,
}

pub(super) fn split_prefixes(code: &str) -> Prefixed<'_> {
    static PREFIXES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:([A-Za-z][A-Za-z0-9_]*): *)?(?:\.(mongo|cql|flux|influxql)(?:[ \n]+|$))?")
    });
    let found = PREFIXES.captures(code);
    let part = |number| found.as_ref().and_then(|it| it.get(number)).map_or("", |it| it.as_str());
    let tongue = match part(2) {
        "mongo" => Some(Tongue::Mongo),
        "cql" => Some(Tongue::Cql),
        "flux" => Some(Tongue::Flux),
        "influxql" => Some(Tongue::InfluxQl),
        _ => None,
    };
    Prefixed { transaction: part(1), tongue, body: &code[part(0).len()..] }
}

/// The first words of `text`, in lower case.
pub(super) fn first_words<const N: usize>(text: &str) -> [String; N] {
    let mut words =
        text.split(|it: char| it.is_whitespace() || it == ';').filter(|it| !it.is_empty());
    std::array::from_fn(|_| words.next().unwrap_or_default().to_lowercase())
}

fn is_one_of(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// How a statement ends. Its first line shows that.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// One of the shell's own commands.
    Line,
    /// `INSERT` and a line of line protocol, which is taken as it is.
    Point,
    /// CQL or InfluxQL.
    Sql,
    /// CQL's `BEGIN BATCH`, which has semicolons inside it.
    Batch,
    /// MongoDB's syntax or Flux.
    Script,
}

impl Form {
    pub(super) fn of(Prefixed { tongue, body, .. }: Prefixed) -> Self {
        let [first, second, third] = first_words(body);
        match (first.as_str(), second.as_str()) {
            (_, "=") => Self::Script,
            ("begin", _) if second == "batch" || third == "batch" => Self::Batch,
            (word, _) if word.starts_with('.') || CONTROL_WORDS.contains(&word) => Self::Line,
            ("exit" | "exit()" | "quit" | "quit()" | "help", "") => Self::Line,
            ("insert", word) if !word.is_empty() && word != "into" => Self::Point,
            _ if matches!(tongue, Some(Tongue::Cql | Tongue::InfluxQl)) => Self::Sql,
            ("show", "dbs" | "collections" | "tables") => Self::Script,
            // Both have it, and each has its customary case.
            ("show", "databases") if body.starts_with("show") => Self::Script,
            (word, _) if word == "show" || is_one_of(word, SQL_VERBS) => Self::Sql,
            _ => Self::Script,
        }
    }
}

/// What the text of a statement in [`Form::Sql`] shows of its language.
pub(super) enum Sql<'a> {
    Known(Tongue),
    /// It depends on whether this is a table or a measurement.
    From(&'a str),
}

pub(super) fn of_sql(body: &str) -> Sql<'_> {
    static FROM: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?i-u)\bfrom\b\s*([/(]|(?:"(?u:[^"])*"|[\w.])+)"#));
    let [verb, noun] = first_words(body);
    let source = FROM.captures(body).and_then(|found| found.get(1)).map(|name| name.as_str());
    // Dots inside quotes belong to a name.
    let dots =
        |name: &str| name.split('"').step_by(2).map(|it| it.matches('.').count()).sum::<usize>();
    Sql::Known(match (verb.as_str(), source) {
        ("show" | "explain", _) | ("delete", None) => Tongue::InfluxQl,
        ("create" | "alter" | "drop", _) if is_one_of(&noun, INFLUXQL_NOUNS) => Tongue::InfluxQl,
        ("select" | "delete", Some("/" | "(")) => Tongue::InfluxQl,
        ("select" | "delete", Some(name)) => match dots(name) {
            0 => return Sql::From(name),
            1 => Tongue::Cql,
            _ => Tongue::InfluxQl,
        },
        _ => Tongue::Cql,
    })
}

/// The variable that `body` sets as both Flux and JavaScript would spell it: `name = value`.
pub(super) fn assigned(body: &str) -> Option<&str> {
    let (name, value) = body.split_once('=')?;
    let name = name.trim_end();
    let is_name = !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_');
    (is_name && !value.starts_with(['=', '>', '~'])).then_some(name)
}

/// The language of a statement in [`Form::Script`].
pub(super) fn of_script(body: &str) -> Tongue {
    static MONGO: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u)^(?:\w+\s*=\s*)?(?:db|show|var|let|const|new|for|while|function)\b")
    });
    // Only Flux has pipes, imports and arguments with names.
    static FLUX: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:import|option) |^buckets\(|\|>|(?-u:\(\s*\w+\s*:|^\w+ *= *\([\w ,=<-]*\) *=>)",
        )
    });
    if !MONGO.is_match(body) && FLUX.is_match(body) { Tongue::Flux } else { Tongue::Mongo }
}
