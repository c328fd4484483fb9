//! Rights as they are typed and shown: `--read bucket:sensors`.

use anyhow::{Result, bail};
use trefoil_session::Session;
use trefoil_session::access::{Account, Grant, LEVELS, Model, Right, rights_of_level};

pub(super) const HELP: &str = "A PLACE is database:NAME, bucket:NAME, keyspace:NAME, table:KEYSPACE.NAME, org:NAME \
    (its buckets and tasks), database:*, bucket:*, keyspace:* or all.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(super) struct Rights {
    /// The right to read there
    #[arg(long, value_name = "PLACE")]
    read: Vec<String>,

    /// The right to write there; on a database, also to read
    #[arg(long, value_name = "PLACE")]
    write: Vec<String>,

    /// The right to change definitions and accounts there, and to read and write
    #[arg(long, value_name = "PLACE")]
    admin: Vec<String>,

    /// The organization of the buckets, if there are several
    #[arg(long, value_name = "NAME")]
    pub(super) org: Option<String>,
}

impl Rights {
    /// What the flags name, and `with_implied` the rights that are granted along with those.
    pub(super) fn grants(&self, session: &Session, with_implied: bool) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for (right, places) in LEVELS.into_iter().zip([&self.read, &self.write, &self.admin]) {
            for text in places {
                let place = self.place(session, text)?;
                let levels: &[Right] = match right {
                    Right::Admin if with_implied => &LEVELS,
                    Right::Write if with_implied && text.starts_with("database:") => {
                        &[Right::Read, right]
                    }
                    _ => &[right],
                };
                for &level in levels {
                    grants.extend(Grant::each(&rights_of_level(level, &place), &place));
                }
            }
        }
        Ok(grants)
    }

    fn place(&self, session: &Session, text: &str) -> Result<Vec<String>> {
        let inside = |model: Model, parts: &[&str]| {
            [model.place()].iter().chain(parts).map(|&part| part.to_owned()).collect()
        };
        let is_plain = |name: &str| !name.is_empty() && !name.contains(['.', ' ', '*']);
        Ok(match text.split_once(':').unwrap_or((text, "")) {
            ("all", "") => Vec::new(),
            ("database", "*") => inside(Model::Documents, &[]),
            ("bucket", "*") => inside(Model::Series, &[]),
            ("keyspace", "*") => inside(Model::Wide, &[]),
            ("database", name) if is_plain(name) => inside(Model::Documents, &[name]),
            #[cfg(feature = "wide")]
            ("keyspace", name) if is_plain(name) => {
                inside(Model::Wide, &[&trefoil_session::wide::names::unquote_name(name)])
            }
            #[cfg(feature = "wide")]
            ("table", name) => {
                session.table(name).map(|it| inside(Model::Wide, &[&it.keyspace, &it.name]))?
            }
            #[cfg(feature = "series")]
            ("bucket", name) => {
                session.in_organization(self.org.as_deref()).bucket(name)?.place().into()
            }
            #[cfg(feature = "series")]
            ("org", name) => inside(
                Model::Series,
                &[&session.in_organization(Some(name)).organization()?.id.to_string()],
            ),
            _ => bail!("{text} is not a place. {HELP}"),
        })
    }
}

/// An account's own rights, such as `read,write database:shop; read bucket:sensors`.
pub(super) fn describe(session: &Session, account: &Account) -> String {
    let described = account.rights().into_iter().map(|(place, mut rights)| {
        let mut names = Vec::new();
        for level in LEVELS {
            let whole = rights_of_level(level, place);
            if whole.iter().all(|right| rights.contains(right)) {
                rights.retain(|right| !whole.contains(right));
                names.push(level.to_string());
            }
        }
        // What is left is a part of a level, which a protocol's role or permission gave.
        names.extend(rights.iter().map(|right| match right {
            Right::Read | Right::Write => format!("{right}-data"),
            Right::Admin => "definitions".into(),
            _ => right.to_string(),
        }));
        format!("{} {}", names.join(","), place_name(session, place))
    });
    described.collect::<Vec<_>>().join("; ")
}

fn place_name(session: &Session, place: &[String]) -> String {
    let Some((model, inner)) = place.split_first() else { return "all".into() };
    let kind = match inner {
        _ if model == Model::Documents.place() => "database",
        [_, _] if model == Model::Wide.place() => "table",
        _ if model == Model::Wide.place() => "keyspace",
        #[cfg(feature = "series")]
        [org, rest @ ..] => {
            // A bucket or an organization that has been dropped is shown by its id.
            let session = session.in_organization(Some(org));
            let org = session.organization().map_or(org.clone(), |it| it.name);
            return match rest {
                [] => format!("org:{org}"),
                [id, ..] => format!(
                    "bucket:{} of org:{org}",
                    session.bucket(id).map_or(id.clone(), |it| it.name)
                ),
            };
        }
        _ => "bucket",
    };
    format!("{kind}:{}", if inner.is_empty() { "*".into() } else { inner.join(".") })
}
