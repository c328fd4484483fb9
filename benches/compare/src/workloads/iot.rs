//! One application on all three protocols. For each report from a device, it reads the device's
//! document and stores ten readings; one report in ten also updates the document and tags a row.

use anyhow::Result;

use super::{records, ycsb};
use crate::contest::Arena;
use crate::keys::Keys;
use crate::load::drive;
use crate::readings::START;
use crate::settings::Contest;

const MOST_DEVICES: i64 = 1000;

pub(super) fn run(arena: &mut Arena) -> Result<()> {
    let (devices, clients) = (arena.settings.size.min(MOST_DEVICES), arena.settings.clients);
    let keys = Keys::new(devices, arena.settings.distribution);
    arena.each("iot", |_, contender| {
        let instance = &contender.instance;
        records::load(instance, Contest::Documents, devices)?;
        (instance.rows)()?.create()?;
        (instance.points)()?.create().map(|()| Vec::new())
    })?;

    let clock = std::sync::atomic::AtomicI64::new(START);
    arena.rounds(
        "iot",
        |_, contender| -> Result<Vec<_>> {
            let instance = &contender.instance;
            (0..clients)
                .map(|_| Ok(((instance.documents)()?, (instance.points)()?, (instance.rows)()?)))
                .collect()
        },
        |clients, pace, seed| {
            drive(clients, pace, seed, |(documents, points, rows), random, _| {
                let (device, time) =
                    (keys.next(random), clock.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
                ycsb::read(&mut **documents, device)?;
                let reading = |probe| {
                    format!("air,device={device},probe={probe} temp={} {time}\n", random.u8(..))
                };
                points.write(&(0..10).map(reading).collect::<String>())?;
                if random.u8(..10) == 0 {
                    ycsb::update(&mut **documents, device, random)?;
                    rows.add_tag(device, "alert")?;
                }
                Ok(())
            })
        },
    )?;
    arena.measure_peak_memory("memory")
}
