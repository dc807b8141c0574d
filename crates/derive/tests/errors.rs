//! Compiles a file of mistakes, and checks the line and the words of every error. Whole messages
//! are not compared, as they change with the compiler and with the list of `HeapSize` impls.

use std::fs;
use std::path::Path;
use std::process::Command;

const MISTAKES: &str = include_str!("fixtures/mistakes.rs");

fn compile(source: &str) -> String {
    let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let package = Path::new(env!("CARGO_TARGET_TMPDIR")).join("derive-mistakes");
    let manifest = format!(
        "[workspace]\n[package]\nname = 'mistakes'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[dependencies]\n\
         plimsoll = {{ path = {library:?}, default-features = false, features = ['derive'] }}\n"
    );
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::write(package.join("lib.rs"), source).unwrap();
    fs::copy(library.join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["check", "--quiet", "--color=never", "--message-format=short", "--target-dir=target"])
        .current_dir(package)
        .output()
        .unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_mistake_gets_one_error_on_its_own_line() {
    let output = compile(MISTAKES);
    let errors: Vec<_> = output.lines().filter(|line| line.starts_with("lib.rs:") && line.contains("error")).collect();
    let expected: Vec<_> =
        (1..).zip(MISTAKES.lines()).filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1))).collect();
    for (number, words) in &expected {
        let is_match = |error: &&str| error.starts_with(&format!("lib.rs:{number}:")) && error.contains(words);
        assert!(errors.iter().any(is_match), "line {number} has no error with {words:?}:\n{output}");
    }
    assert_eq!(errors.len(), expected.len(), "{output}");
}
