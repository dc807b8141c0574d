//! Compiles files of mistakes, and checks the line and the words of every error. Whole messages
//! are not compared, as they change with the compiler and with the list of `HeapSize` impls.

use std::fs;
use std::path::Path;
use std::process::Command;

const BUILDERS: &str = include_str!("fixtures/builders.rs");
const MISTAKES: &str = include_str!("fixtures/mistakes.rs");

fn compile(name: &str, source: &str, format: &str) -> String {
    let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let package = Path::new(env!("CARGO_TARGET_TMPDIR")).join("derive-errors").join(name);
    let manifest = format!(
        "[workspace]\n[package]\nname = '{name}'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[dependencies]\n\
         plimsoll = {{ path = {library:?}, default-features = false, features = ['derive'] }}\n"
    );
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::write(package.join("lib.rs"), source).unwrap();
    fs::copy(library.join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["check", "--quiet", "--color=never", "--message-format", format, "--target-dir=../target"])
        .current_dir(package)
        .output()
        .unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_mistake_gets_one_error_on_its_own_line() {
    let output = compile("mistakes", MISTAKES, "short");
    let errors: Vec<_> = output.lines().filter(|line| line.starts_with("lib.rs:") && line.contains("error")).collect();
    let expected: Vec<_> =
        (1..).zip(MISTAKES.lines()).filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1))).collect();
    for (number, words) in &expected {
        let is_match = |error: &&str| error.starts_with(&format!("lib.rs:{number}:")) && error.contains(words);
        assert!(errors.iter().any(is_match), "line {number} has no error with {words:?}:\n{output}");
    }
    assert_eq!(errors.len(), expected.len(), "{output}");
}

#[test]
fn a_builder_for_a_type_with_no_size_gets_our_advice_and_no_borrow() {
    let output = compile("builders", BUILDERS, "human");
    let errors: Vec<_> = output.split("error[").skip(1).collect();
    let marked: Vec<_> = (1..).zip(BUILDERS.lines()).filter(|(_, line)| line.ends_with("//~")).collect();
    assert_eq!(errors.len(), marked.len(), "{output}");
    for (number, _) in marked {
        let error = errors.iter().find(|error| error.contains(&format!("--> lib.rs:{number}:"))).expect(&output);
        for words in [
            "cannot tell how much memory `Opaque` owns",
            "derive or implement `HeapSize`",
            "plimsoll's feature",
            "`Cache::builder_with_weigher`",
            "`Cache::builder_with_max_entries`",
        ] {
            assert!(error.contains(words), "line {number} lacks {words:?}:\n{error}");
        }
        assert!(!error.contains("borrowing") && !error.contains("&Cache"), "{error}");
    }
}
