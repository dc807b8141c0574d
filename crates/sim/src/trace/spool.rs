//! Requests in a nameless temporary file, so that memory does not grow with their number.
//!
//! The file is a series of blocks, each a length and whole requests. A request is its operation and
//! four numbers of seven bits a byte.

use super::{KeyId, Op, Request};
use indicatif::ProgressBar;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

const BLOCK_BYTES: usize = 64 << 10;
const OPS: [Op; 5] = [Op::Read, Op::ReadOrFill, Op::Write, Op::Delete, Op::Expire];

pub(super) struct SpoolWriter {
    file: File,
    block: Vec<u8>,
}

impl SpoolWriter {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, block: Vec::new() })
    }

    pub(super) fn push(&mut self, request: Request) -> io::Result<()> {
        self.block.push(request.op as u8);
        let ttl = request.ttl.map_or(0, |ttl| ttl + 1);
        for mut number in [request.key.into(), request.value_bytes, ttl, request.delay] {
            while number >= 0x80 {
                self.block.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.block.push(number as u8);
        }
        if self.block.len() >= BLOCK_BYTES { self.write_block() } else { Ok(()) }
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.file.write_all(&self.block.len().to_le_bytes())?;
        self.file.write_all(&self.block)?;
        self.block.clear();
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<Spool> {
        self.write_block()?;
        Ok(Spool { length: self.file.stream_position()?, file: Mutex::new(self.file) })
    }
}

pub(super) struct Spool {
    file: Mutex<File>,
    length: u64,
}

impl Spool {
    pub(super) fn for_each(&self, progress: &ProgressBar, mut visit: impl FnMut(Request)) -> io::Result<()> {
        let (mut offset, mut block) = (0, Vec::new());
        while offset < self.length {
            offset = self.read_block(offset, &mut block)?;
            let (mut bytes, mut count) = (block.iter().copied(), 0);
            while let Some(op) = bytes.next() {
                let [key, value_bytes, ttl, delay] = std::array::from_fn(|_| take_number(&mut bytes));
                visit(Request {
                    op: OPS[usize::from(op)],
                    key: key as KeyId,
                    value_bytes,
                    ttl: ttl.checked_sub(1),
                    delay,
                });
                count += 1;
            }
            progress.inc(count);
        }
        Ok(())
    }

    /// Returns the offset of the next block.
    fn read_block(&self, offset: u64, block: &mut Vec<u8>) -> io::Result<u64> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut length = [0; size_of::<usize>()];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut length)?;
        block.resize(usize::from_le_bytes(length), 0);
        file.read_exact(block)?;
        Ok(offset + (length.len() + block.len()) as u64)
    }
}

fn take_number(bytes: &mut impl Iterator<Item = u8>) -> u64 {
    let mut number = 0;
    for (index, byte) in bytes.enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            break;
        }
    }
    number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_come_back_as_written_across_blocks() {
        let request = |n: u32| Request {
            op: OPS[n as usize % OPS.len()],
            key: n.wrapping_mul(0x9e37_79b9),
            value_bytes: u64::MAX >> (n % 64),
            ttl: u64::from(n % 3).checked_sub(1),
            delay: n.into(),
        };
        let written: Vec<_> = (0..20_000).map(request).collect();
        let mut writer = SpoolWriter::new().unwrap();
        written.iter().for_each(|&request| writer.push(request).unwrap());
        let mut read = Vec::new();
        writer.finish().unwrap().for_each(&ProgressBar::hidden(), |request| read.push(request)).unwrap();
        assert!(read == written);
    }
}
