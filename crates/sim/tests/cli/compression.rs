//! Compressed traces, whole and damaged.

use crate::support::*;
use std::io::Write;

fn gzip(text: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level));
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn packed(text: &str) -> [(&'static str, Vec<u8>); 2] {
    [("gzip", gzip(text.as_bytes(), 6)), ("xz", liblzma::encode_all(text.as_bytes(), 0).unwrap())]
}

#[test]
fn gzip_and_xz_are_read_whole_or_joined() {
    let rows = requests(|_, key, size| format!("{key},{size}"));
    for (name, bytes) in packed(&format!("key,size\n{rows}")) {
        assert_eq!(outcome("", &bytes), outcome("", &rows), "{name}");
        assert_eq!(outcome("", bytes.repeat(2)), outcome("", rows.repeat(2)), "{name}");
    }
}

#[test]
fn cut_or_damaged_gzip_and_xz_are_refused() {
    for (name, mut bytes) in packed(&requests(|_, key, size| format!("{key},{size}"))) {
        let (expected, middle) = (format!("the {name} data is cut short or damaged"), bytes.len() / 2);
        for length in [6, middle, bytes.len() - 1] {
            assert_has(refusal("", &bytes[..length]), &expected);
        }
        bytes[middle] ^= 0x55;
        assert_has(refusal("", bytes), &expected);
    }
}

#[test]
fn a_line_that_damage_spoiled_is_not_blamed() {
    let text = "a,1\n".repeat(50_000);
    let mut bytes = gzip(text.as_bytes(), 0);
    let size = bytes.iter().position(|&byte| byte == b'1').unwrap();
    bytes[size] = b'x';
    assert_has(refusal("", bytes), "the gzip data is cut short or damaged");
    assert_has(refusal("", gzip(format!("a,x\n{text}").as_bytes(), 0)), r#"line 1: the size "x""#);
}

#[test]
fn a_cut_zstd_file_is_refused() {
    let packed = zstd::encode_all(lines(&skewed(100_000, 1000), |key| key.to_string()).as_bytes(), 1).unwrap();
    assert!(refusal("", &packed[..packed.len() - 10]).contains("incomplete frame"));
}
