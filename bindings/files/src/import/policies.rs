//! Chooses the bucket for each line of line protocol, which may be an export of InfluxDB 1:
//!
//! ```text
//! # DDL
//! CREATE DATABASE home WITH NAME one_year
//! # DML
//! # CONTEXT-DATABASE:home
//! # CONTEXT-RETENTION-POLICY:one_year
//! air,room=den temp=20.5 1709510400000000000
//! ```
//!
//! Policies often hold the same series at the same times, as raw points and their means do. So each gets
//! a bucket of its own, `home/one_year`, and two never share one.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use trefoil_session::series::model::{
    Bucket, BucketSettings, DEFAULT_POLICY, Error, Id, Organization, Store,
};

use crate::console::{Console, note};
use crate::text::{counted, excerpt, pattern, visible};

/// InfluxDB's measurements of itself.
const INTERNAL_DATABASE: &str = "_internal";

/// A point's text, and where it goes.
pub(super) struct Line {
    pub(super) bucket: Rc<Bucket>,
    pub(super) text: String,
}

pub(super) struct Policies<'a> {
    store: Store,
    console: &'a dyn Console,
    owner: Organization,
    /// What `--bucket` gave. It takes the place of the database's name, unless it names a policy too.
    name: Option<&'a str>,
    is_in_ddl: bool,
    database: Option<String>,
    policy: Option<String>,
    /// The bucket of those two, once a point has needed it.
    current: Option<Rc<Bucket>>,
    /// The database or policy that has been given `name`.
    named: Option<String>,
    /// The policy that each bucket has been given to.
    sources: HashMap<Id, String>,
    /// The databases here that have been written to.
    databases: BTreeSet<String>,
    internal_lines: u64,
}

impl<'a> Policies<'a> {
    pub(super) fn new(
        store: Store,
        owner: Organization,
        name: Option<&'a str>,
        console: &'a dyn Console,
    ) -> Self {
        Self {
            console,
            store,
            owner,
            name,
            is_in_ddl: false,
            database: None,
            policy: None,
            current: None,
            named: None,
            sources: HashMap::new(),
            databases: BTreeSet::new(),
            internal_lines: 0,
        }
    }

    /// Nothing for a line that is no point to store.
    pub(super) fn route(&mut self, text: String) -> Result<Option<Line>> {
        if let Some(comment) = text.strip_prefix('#') {
            // Otherwise the rest of such a file would pass for one comment.
            ensure!(
                !comment.contains('\r'),
                "lines end with a carriage return; save it with line feeds"
            );
            self.read_comment(comment.trim());
        } else if self.is_in_ddl && text.to_ascii_uppercase().starts_with("CREATE ") {
            self.read_statement(&text)?;
        } else if self.database.as_deref() == Some(INTERNAL_DATABASE) {
            self.internal_lines += 1;
        } else {
            let bucket = self.current.take().map_or_else(|| self.bucket().map(Rc::new), Ok)?;
            return Ok(Some(Line { bucket: Rc::clone(self.current.insert(bucket)), text }));
        }
        Ok(None)
    }

    fn read_comment(&mut self, comment: &str) {
        match comment.split_once(':').unwrap_or((comment, "")) {
            (section @ ("DDL" | "DML"), "") => self.is_in_ddl = section == "DDL",
            ("CONTEXT-DATABASE", name) => {
                (self.database, self.current) = (Some(name.trim().to_owned()), None);
            }
            ("CONTEXT-RETENTION-POLICY", name) => {
                (self.policy, self.current) = (Some(name.trim().to_owned()), None);
            }
            _ => {}
        }
    }

    /// These list the policies ahead of all points, so a merge is refused with nothing stored.
    fn read_statement(&mut self, text: &str) -> Result<()> {
        static CREATE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r#"(?i)^CREATE DATABASE (\w+|"(?:[^"\\]|\\.)*")(?: WITH NAME (\w+|"(?:[^"\\]|\\.)*"))?;?$"#,
            )
        });
        let found = CREATE.captures(text).with_context(|| {
            let text = excerpt(text);
            format!("an import does not run '{text}'; run it with query --influxql, and remove it")
        })?;
        let name = |number| {
            let spelt = found.get(number).map_or(DEFAULT_POLICY, |name| name.as_str());
            serde_json::from_str(spelt).unwrap_or_else(|_| spelt.to_owned())
        };
        let (database, policy): (String, String) = (name(1), name(2));
        if database == INTERNAL_DATABASE { Ok(()) } else { self.claim_name(&database, &policy) }
    }

    fn claim_name(&mut self, database: &str, policy: &str) -> Result<()> {
        let Some(name) = self.name else { return Ok(()) };
        let own =
            if name.contains('/') { format!("{database}/{policy}") } else { database.to_owned() };
        let first = self.named.get_or_insert_with(|| own.clone());
        ensure!(
            *first == own,
            "{first} and {own} would be merged in {name}; give --buckets in place of --bucket"
        );
        Ok(())
    }

    fn bucket(&mut self) -> Result<Bucket> {
        if self.database.is_none() && self.policy.is_none() {
            let name = self.name.context("no # CONTEXT-DATABASE is above it; give --bucket")?;
            return Ok(self.store.ensure_bucket(&self.owner, name)?);
        }
        let database = self.database.as_deref().or(self.name).unwrap_or_default().to_owned();
        let policy = self.policy.clone().filter(|name| !name.is_empty());
        let policy = policy.as_deref().unwrap_or(DEFAULT_POLICY);
        self.claim_name(&database, policy)?;
        let bucket = match self.name {
            Some(name) if name.contains('/') => self.store.ensure_bucket(&self.owner, name)?,
            name => self.bucket_of(name.unwrap_or(&database), policy)?,
        };
        let source = format!("{database}/{policy}");
        let first = self.sources.entry(bucket.id).or_insert_with(|| {
            let text = format!("policy {policy} of {database} goes into bucket {}", bucket.name);
            note!(self.console, "{}", visible(&text));
            source.clone()
        });
        ensure!(
            *first == source,
            "{first} and {source} would be merged, since both are mapped to bucket {}",
            bucket.name
        );
        Ok(bucket)
    }

    fn bucket_of(&mut self, database: &str, policy: &str) -> Result<Bucket> {
        self.databases.insert(database.to_owned());
        let found = self.store.snapshot()?.bucket_of(&self.owner, database, Some(policy));
        Ok(match found {
            Err(Error::DatabaseNotFound { .. } | Error::PolicyNotFound { .. }) => {
                let settings = BucketSettings::default();
                self.store.create_policy(&self.owner, database, policy, settings, false)?
            }
            found => found?,
        })
    }

    /// Says what the export could not bring.
    pub(super) fn finish(self) -> Result<()> {
        if self.internal_lines > 0 {
            let points = counted(self.internal_lines, "point");
            note!(
                self.console,
                "passed over {points} of {INTERNAL_DATABASE}, which is about InfluxDB itself"
            );
        }
        // An empty bucket's export must import as one too.
        if let Some(name) = self.name.filter(|_| self.sources.is_empty()) {
            self.store.ensure_bucket(&self.owner, name)?;
        }
        for database in &self.databases {
            if self.store.snapshot()?.policies(&self.owner, database)?.iter().all(|it| !it.default)
            {
                let database = visible(database);
                note!(
                    self.console,
                    "{database} has no default policy; choose one with ALTER RETENTION POLICY ... DEFAULT"
                );
            }
        }
        Ok(())
    }
}
