//! The libFuzzer program that `run.py` builds and starts.
//!
//! A panic does not end the run: the shortest input to reach each place of a panic is kept.

#![no_main]
#![allow(clippy::unwrap_used, reason = "only `run.py` starts it")]

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::{env, fs, panic};

use libfuzzer_sys::{Corpus, fuzz_target};
use trefoil_fuzz::{TARGETS, Target};

/// The target's own folder, which is named after it.
static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("TREFOIL_FUZZ_FOLDER").unwrap().into());
static TARGET: LazyLock<&Target> =
    LazyLock::new(|| TARGETS.iter().find(|target| FOLDER.ends_with(target.name)).unwrap());
/// The place and message of the latest panic.
static PANIC: Mutex<Option<(String, String)>> = Mutex::new(None);

fn begin() {
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(FOLDER.join(format!("corpus/own-{number}")), seed).unwrap();
    }
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().unwrap().to_string().replace(['/', ':', '.'], "-");
        PANIC.lock().unwrap().get_or_insert((place, panic.to_string()));
    }));
}

fn run(input: &[u8]) -> Corpus {
    _ = panic::catch_unwind(|| (TARGET.run)(input));
    let Some((place, message)) = PANIC.lock().unwrap().take() else { return Corpus::Keep };
    let path = FOLDER.join(format!("found/panic-{place}"));
    if fs::metadata(&path).map_or(true, |kept| kept.len() > input.len() as u64) {
        eprintln!("{message}");
        fs::write(path, input).unwrap();
    }
    Corpus::Reject
}

fuzz_target!(init: begin(), |input: &[u8]| -> Corpus { run(input) });
