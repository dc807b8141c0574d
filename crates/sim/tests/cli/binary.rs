//! oracleGeneral traces, and other binary files.

use crate::support::*;

fn record(seconds: u32, id: u64, size: u32, next: i64) -> Vec<u8> {
    [&seconds.to_le_bytes()[..], &id.to_le_bytes(), &size.to_le_bytes(), &next.to_le_bytes()].concat()
}

/// A trace, and the same as CSV. Its first bytes are those of a byte-order mark.
fn oracle_general() -> (Vec<u8>, String) {
    let keys = skewed(3000, 200);
    let (mut records, mut csv) = (Vec::new(), "time,key,size\n".to_owned());
    for (index, &key) in keys.iter().enumerate() {
        let next = keys[index + 1..].iter().position(|&later| later == key).map_or(-1, |gap| (index + gap + 2) as i64);
        let (seconds, id, size) = (0xfeff + index as u32 * 20, u64::MAX - key, 100 + key as u32 * 7);
        records.extend(record(seconds, id, size, next));
        csv += &format!("{seconds},{id},{size}\n");
    }
    (records, csv)
}

fn noise() -> Vec<u8> {
    (1..5000u64).map(|n| (n.pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}

#[test]
fn oracle_general_is_the_same_as_its_csv() {
    let (records, csv) = oracle_general();
    assert_eq!(outcome("", &records), outcome("", &csv));
    // The LFU counter decays with time.
    let lfu = "--policy allkeys-lfu";
    assert_eq!(outcome(lfu, zstd::encode_all(&records[..], 1).unwrap()), outcome(lfu, &csv));
    assert_eq!(outcome("--input oracle-general", &records), outcome("", &csv));
}

#[test]
fn a_cut_record_and_those_of_size_zero_are_skipped_with_notes() {
    let trace = [record(1, 7, 10, 3), record(1, 8, 0, -1), record(2, 7, 10, i64::MAX), vec![1; 23]].concat();
    assert_eq!(hits_and_misses("", &trace), [1, 1]);
    assert_has(notes("", &trace), "record 4, the last, is cut short");
    assert_has(notes("", &trace), "size 0 are left out, as in libCacheSim: 1");
}

#[test]
fn oracle_general_is_not_misread() {
    let (mut records, csv) = oracle_general();
    assert_has(refusal("--input keys", &records), "is an oracleGeneral trace");
    assert_has(refusal("--input oracle-general", csv), "record 1 is not");
    records.splice(2400..2400, [0x55; 24]);
    assert_has(refusal("", records), "record 101 is not");
}

#[test]
fn other_binary_files_are_refused_and_not_quoted() {
    let after = |magic: &[u8]| [magic, &b"some,text\n".repeat(100)].concat();
    for (bytes, expected) in [
        (after(b"\x7fELF\x02\x01"), "a program"),
        (after(b"\x89PNG\r\n\x1a\n"), "a picture"),
        (after(b"PK\x03\x04"), "save it as CSV"),
        (after(b"REDIS0012\xfa"), "a snapshot"),
        (after(b"BZh91AY&SY"), "bzcat"),
        (noise(), "not an oracleGeneral trace"),
        (zstd::encode_all(&noise()[..], 1).unwrap(), "not an oracleGeneral trace"),
        (vec![0; 2400], "not an oracleGeneral trace"),
        (skewed(600, 200).into_iter().flat_map(u64::to_le_bytes).collect(), "not an oracleGeneral trace"),
    ] {
        let message = refusal("", bytes);
        assert!(message.contains("binary file") && message.is_ascii() && !message.contains(['"', '\\']), "{message}");
        assert_has(message, expected);
    }
}

#[test]
fn keys_with_control_characters_are_still_text() {
    assert_eq!(hits_and_misses("", b"\xac\xed\x00\x05t\x00\x06user:1\n".repeat(50)), [49, 1]);
    assert_eq!(hits_and_misses("", "REDIS0012\nBZh9\nREDIS0012\n"), [1, 2]);
    assert_eq!(hits_and_misses("--input keys", [&[1; 32][..], b"\n"].concat().repeat(5)), [4, 1]);
}
