//! A size is refused and changes nothing, or means what wider arithmetic says and reads back.

#![no_main]

use plimsoll::{Budget, Clock};

fn expected(text: &str) -> Option<u64> {
    let lower = text.to_ascii_lowercase();
    let units = [
        ("kb", 1 << 10),
        ("mb", 1 << 20),
        ("gb", 1 << 30),
        ("k", 1_000),
        ("m", 1_000_000),
        ("g", 1_000_000_000),
        ("b", 1),
        ("", 1),
    ];
    let (digits, factor) = units.iter().find_map(|&(unit, factor)| Some((lower.strip_suffix(unit)?, factor)))?;
    let count: u128 = digits.parse().ok().filter(|_| !digits.starts_with('+'))?;
    count.checked_mul(factor)?.try_into().ok()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let budget = Budget::builder().clock(Clock::manual()).max_memory(7).build().unwrap();
    assert_eq!(budget.config_set("maxmemory", text).is_ok(), expected(text).is_some());
    let limit = Some(expected(text).unwrap_or(7)).filter(|&bytes| bytes != 0 && bytes != u64::MAX);
    assert_eq!(budget.max_memory(), limit);
    budget.config_set("maxmemory", &budget.config_get("maxmemory").unwrap()).unwrap();
    assert_eq!(budget.max_memory(), limit);
});
