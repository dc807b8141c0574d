//! Telling files that are not text, so that they are not replayed as keys.

use anyhow::{Result, bail, ensure};

const SPREADSHEET: &str = "a zip file or a spreadsheet; unpack it or save it as CSV";

/// Such files may hold so much text that only their first bytes give them away.
fn kind(head: &[u8]) -> Option<&'static str> {
    let has = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let kinds = [
        (has(0, b"PK\x03\x04") || has(0, b"\xd0\xcf\x11\xe0"), SPREADSHEET),
        (has(0, b"BZh") && has(4, b"1AY&SY"), "compressed with bzip2; pipe it through bzcat"),
        (has(0, b"\x04\x22\x4d\x18"), "compressed with LZ4; pipe it through lz4cat"),
        (has(257, b"ustar\0") || has(257, b"ustar  \0"), "a tar archive; unpack it"),
        (
            has(0, b"REDIS") && has(9, b"\xfa") || has(0, b"VALKEY") && has(9, b"\xfa"),
            "a snapshot, which holds no requests; capture some with redis-cli monitor",
        ),
        (has(0, b"PAR1\x15"), "a Parquet table; save it as CSV"),
        (has(0, b"SQLite format 3\0"), "an SQLite database; save the table as CSV"),
        (has(0, b"\x7fELF"), "a program"),
        (has(0, b"\x89PNG") || has(0, b"\xff\xd8\xff"), "a picture"),
        (has(0, b"%PDF-"), "a PDF document"),
    ];
    kinds.into_iter().find_map(|(is_it, kind)| is_it.then_some(kind))
}

pub(super) fn refuse_known(head: &[u8]) -> Result<()> {
    match kind(head) {
        Some(kind) => bail!("this binary file is {kind}"),
        None => Ok(()),
    }
}

/// Keys may be any bytes, so a few control characters to a line are still text. Random bytes have 27.
pub(super) fn refuse_unknown(head: &[u8]) -> Result<()> {
    let controls = head.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    let lines = head.iter().filter(|&&byte| byte == b'\n').count();
    ensure!(
        controls <= 4 + 8 * lines || controls * 50 < head.len(),
        "this is a binary file, and not an oracleGeneral trace; text must be UTF-8, or UTF-16 with a byte-order mark"
    );
    Ok(())
}
