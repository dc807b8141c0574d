//! Lines of bounded length, with their numbers in errors.

use crate::units::redis_size;
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, Read};

/// Visits the lines that are not blank, without their endings.
pub(super) fn for_each(mut text: impl BufRead, limit: usize, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (mut buffer, mut number) = (Vec::new(), 0u64);
    let mut step = || {
        buffer.clear();
        text.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut buffer)?;
        ensure!(buffer.len() <= limit, "the line is longer than {}", redis_size(limit as u64));
        let line = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if !line.trim_ascii().is_empty() {
            visit(line)?;
        }
        Ok(!buffer.is_empty())
    };
    loop {
        number += 1;
        if !step().with_context(|| format!("line {number}"))? {
            return Ok(());
        }
    }
}
