//! Lets a fuzzer past the checksums, to the decoders of a run.

use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::output::Output;
use super::run::Run;
use super::stream::PieceSource;
use super::{Flush, Runs, partition};
use crate::backend::file::disk::Disk;
use crate::backend::file::piece::{PAYLOAD_BYTES, Trailer};
use crate::backend::file::space::Space;
use crate::backend::local::Base;
use crate::testing::SimulatedDisk;
use crate::{Direction, Error, KeyRange, Options, Result};

const KEYS: [&[u8]; 3] = [b"\x01\x10\x15\x01", b"\x01\x10\x15\x02\x03", b"\x01\x10\x15\x03"];

fn with_one_run(changes: &[(&[u8], Option<&[u8]>)]) -> Result<Runs> {
    let path = Path::new("db");
    let file = SimulatedDisk::new(0).open(path, true).map_err(|cause| Error::io(path, cause))?;
    let runs = Runs::create(file, path, Space::default(), &Options::new().memory_budget(0))?;
    let mut flush = Flush::begin(&runs, &|| Ok(()))?;
    changes.iter().try_for_each(|&(key, value)| flush.add(key, value))?;
    flush.commit(None).map(|()| runs)
}

/// Stores `position of the sections (2) | stream` as a run, reads it in each way, merges it, and counts its entries.
pub fn read_run(mut input: &[u8]) -> Result<usize> {
    let sections = input.try_get_u16_le().map_err(Error::damaged)?.into();
    let runs = with_one_run(&[(KEYS[1], Some(b"older"))])?;
    let mut output = Output::new(&runs, &|| Ok(()))?;
    let id = output.begin_stream()?;
    for (number, payload) in (0..).zip(input.chunks(PAYLOAD_BYTES)) {
        output.add(payload.to_vec(), Trailer { stream: id, number, age: 9, first_block: None })?;
    }
    let run = Run {
        id,
        age: 9,
        pieces: 1,
        sections,
        last_key: Bytes::from_static(&[0xfe]),
        ..Run::default()
    };
    output.publish(|manifest| partition::stack(&mut manifest.partitions, &Arc::new(run)))?;

    let (version, mut count) = (runs.version(), 0);
    let looked_up = KEYS.map(|key| version.get(key));
    for range in [KeyRange::all(), KeyRange::prefix(KEYS[0])] {
        for direction in [Direction::Descending, Direction::Ascending] {
            let mut entries = Arc::clone(&version).scan(&range, direction)?;
            while entries.advance().unwrap_or(false) {
                count += usize::from(!entries.entry().0.is_empty());
            }
        }
    }
    runs.tidy_partition(&[], &|| Ok(()))?;
    looked_up.into_iter().try_for_each(|outcome| outcome.map(drop)).map(|()| count)
}

/// An input that [`read_run`] accepts, with a small value, a compressed block and a large value.
pub fn sample_run() -> Result<Vec<u8>> {
    let runs = with_one_run(&[
        (KEYS[0], Some(b"small")),
        (KEYS[1], Some(&[1; 300])),
        (KEYS[2], Some(&[2; 20_000])),
    ])?;
    let mut input = Vec::new();
    for run in runs.version().runs() {
        input.extend((run.sections as u16).to_le_bytes());
        runs.tree
            .read(run.id, 0, &mut |payload| input.extend(&payload[..run.sections as usize + 64]))?;
    }
    Ok(input)
}
