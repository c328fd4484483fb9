//! Keeps the targets working, and their findings fixed.

use std::fs;
use std::path::Path;

use trefoil_fuzz::{TARGETS, Target};

#[test]
fn each_target_accepts_its_seeds_and_refuses_noise() {
    for Target { name, run, seeds } in TARGETS {
        let seeds = seeds();
        assert!(!seeds.is_empty() && seeds.iter().all(|seed| run(seed)), "{name}");
        assert!(!run(b"\xff\x09\0\0\0\0\0\0\0\0\0\0\0\xff\xff\xff noise"), "{name}");
    }
}

#[test]
fn nothing_that_fuzzing_found_comes_back() {
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("findings")).unwrap() {
        let folder = folder.unwrap();
        let target = TARGETS.iter().find(|target| folder.file_name() == target.name).unwrap();
        for finding in fs::read_dir(folder.path()).unwrap() {
            let path = finding.unwrap().path();
            println!("{}", path.display());
            (target.run)(&fs::read(path).unwrap());
        }
    }
}
