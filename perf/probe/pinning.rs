//! What an evicting insert costs as more of a cache is pinned, and a refusal once all of it is.

use std::time::Instant;

use plimsoll::Cache;

use crate::report::table;

const ENTRIES: u64 = 1_000_000;

/// Pinned entries for each million, and how many inserts are timed.
const CASES: [(Option<u64>, u64); 7] = [
    (None, 2 * ENTRIES),
    (Some(0), 2 * ENTRIES),
    (Some(100_000), 2 * ENTRIES),
    (Some(500_000), ENTRIES),
    (Some(900_000), ENTRIES / 4),
    (Some(999_000), 10_000),
    (Some(ENTRIES), 1000),
];

pub fn run() {
    table("An insert of a new key into a full cache of a million entries", &["Pinned", "Mean, in µs", "Refused"]);
    for (pinned, inserts) in CASES {
        let mut builder = Cache::<u64, u64>::builder().max_entries(ENTRIES);
        if let Some(pinned) = pinned {
            builder = builder.pinned_if(move |&key, _| key < pinned);
        }
        let cache = builder.build().expect("valid settings");
        (0..ENTRIES).for_each(|key| cache.insert(key, key).expect("there is room"));
        let start = Instant::now();
        let refused = (ENTRIES..ENTRIES + inserts).filter(|&key| cache.insert(key, key).is_err()).count();
        let mean = start.elapsed().as_secs_f64() * 1e6 / inserts as f64;
        let share = pinned.map_or("no `pinned_if`".to_owned(), |pinned| format!("{}%", pinned as f64 / 1e4));
        println!("| {share} | {mean:.2} | {refused} of {inserts} |");
    }
}
