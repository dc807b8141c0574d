//! The reader of `redis-cli monitor` captures. From crates/sim, with a real capture as the seed:
//!
//! ```sh
//! mkdir -p fuzz/corpus/monitor
//! cargo +nightly fuzz run monitor fuzz/corpus/monitor tests/data -- -max_total_time=600
//! ```

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| plimsoll_sim::fuzz_monitor(bytes));
