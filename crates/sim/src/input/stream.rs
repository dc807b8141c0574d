//! Streams of bytes: looking ahead, and decompression.

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use liblzma::read::XzDecoder;
use std::io::{self, Cursor, Read};

/// How far past a bad line a checksum is looked for.
const VERIFIED_BYTES: u64 = 64 << 20;

/// The first bytes of a stream, and the whole stream still.
pub(super) fn peek(mut stream: impl Read, length: u64) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    stream.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(stream)))
}

/// A stream's content, whether or not it is compressed.
pub(super) struct Content<'a> {
    bytes: Box<dyn Read + 'a>,
    compression: Option<&'static str>,
}

impl<'a> Content<'a> {
    pub(super) fn of(bytes: impl Read + 'a) -> Result<Self> {
        let (magic, bytes) = peek(bytes, 4)?;
        let (compression, bytes): (_, Box<dyn Read>) = match magic[..] {
            [0x1f, 0x8b, 0x08, ..] => (Some("gzip"), Box::new(MultiGzDecoder::new(bytes))),
            [0xfd, b'7', b'z', b'X'] => (Some("xz"), Box::new(XzDecoder::new_multi_decoder(bytes))),
            // A frame, or the skippable frame that pzstd puts first.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                (Some("zstd"), Box::new(zstd::Decoder::new(bytes).context("cannot start to decompress")?))
            }
            _ => (None, Box::new(bytes)),
        };
        Ok(Self { bytes, compression })
    }

    /// Damaged data may unpack to nonsense before its checksum fails, and then the damage is the cause.
    pub(super) fn blame(self, error: anyhow::Error) -> anyhow::Error {
        if self.compression.is_none() || error.is::<io::Error>() {
            return error;
        }
        io::copy(&mut self.take(VERIFIED_BYTES), &mut io::sink()).map_or_else(Into::into, |_| error)
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).map_err(|error| match self.compression.filter(|_| error.raw_os_error().is_none()) {
            Some(name) => io::Error::other(format!("the {name} data is cut short or damaged: {error}")),
            None => error,
        })
    }
}
