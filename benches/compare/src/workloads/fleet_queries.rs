//! Everyday queries on the fleet. VictoriaMetrics gets the nearest that its language has.

use anyhow::{Context, Result, ensure};
use bson::{RawArrayBuf, RawDocument, rawdoc};

use super::fleet::Answers;
use super::series::check;
use crate::clients::{http, mongo};
use crate::contest::{Arena, Contender, QUERIES};
use crate::readings::Digest;

/// Their readings fit one reply.
const MOST_JOINED_DEVICES: usize = 50_000;
const TAG_VALUES: usize = 10;

pub(super) fn run(arena: &mut Arena, answers: &Answers, hours: i64) -> Result<()> {
    let connect = |contender: &Contender| (contender.instance.points)().map(Some);
    arena.query("hourly means of every device", connect, |client| {
        check(client.means_by_device(hours)?, answers.means_by_device)
    })?;
    arena.query("the highest reading", connect, |client| {
        let highest = client.highest_temperature(hours)?;
        ensure!(highest == answers.highest, "it is {}, not {highest}", answers.highest);
        Ok(())
    })?;
    let devices = arena.settings.devices;
    arena.query("ten tag values", connect, |client| {
        let count = client.count_device_names(TAG_VALUES, hours)?;
        ensure!(count == devices.min(TAG_VALUES), "it gave {count} names");
        Ok(())
    })?;
    let only_trefoil = |it: &Contender| if it.is_trefoil() { connect(it) } else { Ok(None) };
    arena.query("the first point", only_trefoil, |client| {
        let values = client.influxql_values("SELECT *::field FROM fleet LIMIT 1", 3600)?;
        ensure!(values.len() == 3, "it gave {values:?}");
        Ok(())
    })?;
    if devices <= MOST_JOINED_DEVICES { newest_readings(arena, answers, hours) } else { Ok(()) }
}

/// Trefoil joins them to documents. Its peer has none, and gives only the readings.
fn newest_readings(arena: &mut Arena, answers: &Answers, hours: i64) -> Result<()> {
    let (devices, durability) = (arena.settings.devices, arena.durability);
    let connect = |contender: &Contender| -> Result<(http::Client, Option<mongo::Client>)> {
        let port = contender.instance.mongo_port.filter(|_| contender.is_trefoil());
        let documents = port.map(|port| mongo::Client::connect(port, durability)).transpose()?;
        Ok(((contender.instance.points)()?, documents))
    };
    arena.each(QUERIES, |_, contender| {
        if let (_, Some(mut client)) = connect(contender)? {
            let all = (0..devices).map(|number| rawdoc! { "_id": format!("device_{number}") });
            client.write(
                rawdoc! { "insert": "devices", "documents": RawArrayBuf::from_iter(all) },
                devices,
            )?;
        }
        Ok(Vec::new())
    })?;
    arena.query(
        "each device with its newest reading",
        |it| connect(it).map(Some),
        |clients| {
            let found = match clients {
                (_, Some(documents)) => by_lookup(documents)?,
                (points, None) => points.last_values(hours)?,
            };
            check(found, answers.last_values)
        },
    )
}

fn by_lookup(client: &mut mongo::Client) -> Result<Digest> {
    let lookup = rawdoc! {
        "from": { "bucket": "bench" },
        "localField": "_id",
        "foreignField": "device",
        "pipeline": [{ "$match": { "_field": "temp" } }, { "$sort": { "_time": -1 } }, { "$limit": 1 }],
        "as": "newest",
    };
    let cursor = rawdoc! { "batchSize": MOST_JOINED_DEVICES as i32 + 1 };
    let aggregate =
        rawdoc! { "aggregate": "devices", "pipeline": [{ "$lookup": lookup }], "cursor": cursor };
    let read = |device: &RawDocument| {
        let newest = device.get_array("newest")?.get(0)?.and_then(|it| it.as_document());
        let number = device.get_str("_id")?.trim_start_matches("device_").parse()?;
        Ok((number, 0, newest.context("a device has no reading")?.get_f64("_value")?))
    };
    Ok(client.first_batch(aggregate, read)?.into_iter().collect())
}
