//! Compares a recovered database with the ledger.

use trefoil_engine::testing::SimulatedDisk;
use trefoil_engine::{check, inspect};
use trefoil_session::Session;
use trefoil_session::series::model::{FieldValue, Predicate, TimeRange};
use trefoil_session::wide::value::as_i64;

use super::work::{self, Ledger, VISIT_LIFETIME, WRITERS};
use crate::statements::{Result, cql, mongo};

/// Writers and the numbers of their commits, in order.
type Found = Vec<(usize, i64)>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*).into());
        }
    };
}

/// If it `settles`, background work then takes up where the crash left it, and must change no answer.
pub(super) fn recover(disk: &SimulatedDisk, ledger: &Ledger, settles: bool) -> Result<()> {
    let (engine, _) = work::open(disk, ledger)?;
    let session = Session::new(&engine);
    audit(&session, ledger)?;
    if settles {
        engine.settle()?;
        audit(&session, ledger).map_err(|failure| format!("after background work: {failure}"))?;
    }
    // Closing would take as long again.
    disk.cut_power_after(0);
    Ok(())
}

/// Each writer's last commit, going by the documents. `None` if the database is empty.
pub(super) fn last_commits(session: &Session) -> Result<Option<[i64; WRITERS]>> {
    if session.series().snapshot()?.organizations()?.is_empty() {
        return Ok(None);
    }
    let mut last = [0; WRITERS];
    documents(session, "events.find()")?
        .into_iter()
        .for_each(|(writer, number)| last[writer] = number);
    Ok(Some(last))
}

fn audit(session: &Session, ledger: &Ledger) -> Result<()> {
    let engine = session.scope().engine();
    let report = check::verify(engine)?;
    require!(report.is_sound(), "check finds {:?}", report.findings);
    let Some(last_commits) = last_commits(session)? else {
        require!(!ledger.has_schema, "the schema is lost");
        require!(inspect::objects(&session.scope().read()?)?.len() == 1, "the schema is partial");
        return Ok(());
    };
    let (mut events, mut visits) = (Found::new(), Found::new());
    for (number, (writer, last)) in ledger.writers.iter().zip(last_commits).enumerate() {
        let acknowledged = writer.acknowledged;
        require!(
            last >= acknowledged,
            "commit {acknowledged} was acknowledged, but {last} is the last"
        );
        require!(last as usize <= writer.times.len(), "commit {last} was refused, but is there");
        events.extend(work::events_after(last).map(|event| (number, event)));
        let live =
            (1..=last).zip(&writer.times).filter(|(_, at)| engine.now() < at.plus(VISIT_LIFETIME));
        visits.extend(live.map(|(visit, _)| (number, visit)));
    }
    let mut readings = vec![
        ("documents", documents(session, "events.find()")?, &events),
        (
            "indexed documents",
            documents(session, "events.find({tags: -1}).hint({tags: 1})")?,
            &events,
        ),
        ("rows", rows(session, "payload FROM ks.events")?, &events),
        ("indexed rows", rows(session, "payload FROM ks.events WHERE tags CONTAINS -1")?, &events),
        ("points", points(session, "events")?, &events),
        ("expiring documents", documents(session, "visits.find()")?, &visits),
        ("expiring rows", rows(session, "writer FROM ks.visits")?, &visits),
        ("expiring points", points(session, "visits")?, &visits),
    ];
    if let Some(is_indexed) = ledger.is_indexed {
        let by_size = documents(session, "events.find().hint({size: 1})");
        let rows_by_size = rows(session, "payload FROM ks.events WHERE size = 1");
        require!(
            [by_size.is_ok(), rows_by_size.is_ok()] == [is_indexed; 2],
            "a change of indexes is lost"
        );
        readings.extend(by_size.map(|found| ("newly indexed documents", found, &events)));
    }
    for (what, found, expected) in readings {
        require!(found == *expected, "the {what} are {found:?}, not {expected:?}");
    }
    Ok(())
}

fn sorted(mut found: Found) -> Result<Found> {
    found.sort_unstable();
    Ok(found)
}

fn documents(session: &Session, query: &str) -> Result<Found> {
    let mut found = Found::new();
    for document in mongo(session, &format!("db.{query}"))? {
        let [writer, number] =
            ["writer", "number"].map(|name| document.get(name).as_whole().unwrap());
        let is_whole =
            document.get("payload").as_str().is_none_or(|it| it == work::payload(number));
        require!(is_whole, "document {number} has changed");
        found.push((writer as usize, number));
    }
    sorted(found)
}

fn rows(session: &Session, selection: &str) -> Result<Found> {
    let mut found = Found::new();
    for row in cql(session, &format!("SELECT writer, number, {selection}"))? {
        let [writer, number] = [0, 1].map(|column| as_i64(row[column].as_ref().unwrap()));
        let is_whole =
            row[2] == row[0] || row[2].as_deref() == Some(work::payload(number).as_bytes());
        require!(is_whole, "row {number} has changed");
        found.push((writer as usize, number));
    }
    sorted(found)
}

fn points(session: &Session, bucket: &str) -> Result<Found> {
    let reader = session.series().snapshot()?.read(&session.bucket(bucket)?)?;
    let mut found = Found::new();
    for series in reader.scan(TimeRange::ALL, &Predicate::measurement("m"))? {
        let series = series?;
        let writer = series.key.tag("writer").unwrap().parse()?;
        for block in series.columns[0].blocks() {
            for (_, value) in block?.into_points() {
                let FieldValue::Integer(number) = value else { panic!("{value:?}") };
                found.push((writer, number));
            }
        }
    }
    sorted(found)
}
