//! The inputs that fuzzing starts from, for the unit tests of both crates.

use std::{fs, path::Path};

/// The seeds of `target` whose names start with `prefix`, in the order of their names.
pub fn of(target: &str, prefix: &str) -> Vec<Vec<u8>> {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|above| above.join("tests/fuzz/seeds"));
    let files = fs::read_dir(folders.find(|folder| folder.is_dir()).unwrap().join(target)).unwrap().flatten();
    let named = files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = named.map(|file| file.path()).collect();
    assert!(!paths.is_empty(), "{target} has no seed {prefix}*");
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}
