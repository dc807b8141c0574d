//! The crate's modules depend one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Everything in a file, or in the files under a directory, that comes before the unit tests.
fn source(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| source(&entry.unwrap().path())).collect();
    }
    std::fs::read_to_string(path).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()
}

/// Those of a directory's modules that are in a ring, or use one. `prefix` is how they name each other.
fn tangled(directory: &Path, prefix: &str) -> BTreeSet<String> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut uses = BTreeMap::new();
    for path in paths.filter(|path| path.extension().is_none_or(|extension| extension == "rs")) {
        let (name, text) = (path.file_stem().unwrap().to_str().unwrap().to_owned(), source(&path));
        let named = text.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => group.split('}').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
        let first_word =
            |path: &str| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned();
        let used: BTreeSet<_> = named.map(first_word).filter(|other| *other != name).collect();
        uses.insert(name, used);
    }
    while let Some(leaf) = uses.iter().find(|(_, used)| used.iter().all(|other| !uses.contains_key(other))) {
        uses.remove(&leaf.0.clone());
    }
    uses.into_keys().collect()
}

#[test]
fn no_modules_use_each_other_in_a_ring() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(tangled(&root, "crate::"), [].into());
    for directory in root.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        assert_eq!(tangled(&directory, "super::"), [].into(), "in {}", directory.display());
    }
}
