//! The `serde_json` feature. Run these with `--features serde_json/preserve_order` too, and with
//! `serde_json/arbitrary_precision`.

use crate::{assert_exact, assert_exact_at_every_length, charged_and_real, text};
use serde_json::{Map, Value, json};

fn parsed(value: &Value) -> Value {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn object(length: usize) -> Value {
    let mut map = Map::new();
    for n in 0..length {
        map.insert(text(n), json!([text(n), null, true, {}, { "inner": [] }]));
    }
    Value::Object(map)
}

#[test]
fn objects_and_arrays() {
    // The first use of a hasher or of the parser may allocate for the thread.
    parsed(&object(1));
    assert_exact_at_every_length(object);
    assert_exact_at_every_length(|length| parsed(&object(length)));
    assert_exact_at_every_length(|length| object(length).clone());
    assert_exact_at_every_length(|length| parsed(&(0..length).map(text).collect()));
}

#[test]
fn numbers() {
    for number in [json!(0), json!(-12_345_678_901i64), json!(u64::MAX), json!(0.25)] {
        assert_exact(|| number.clone());
        // Under `arbitrary_precision` the parser may leave spare capacity, which cannot be seen.
        let (charged, real) = charged_and_real(|| parsed(&number));
        assert!((charged..=2 * charged).contains(&real), "{number}: charged {charged} for {real}");
    }
}
