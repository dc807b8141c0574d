//! Moving one connection's bytes.
//!
//! Replies are sent in batches. While the client does not take them, none of its commands run.
//! Its requests are still read, up to a bound, since many clients write a whole pipeline before
//! they read anything and would otherwise wait for us as we wait for them.

use crate::error::{Error, Outcome};
use crate::lookahead::Window;
use crate::resp::{Parser, Reply};
use crate::session::Session;
use std::io;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

const READ_SIZE: usize = 16 << 10;
const REPLY_BATCH: usize = 64 << 10;
const MOST_READ_AHEAD: u64 = 64 << 20;

/// A larger buffer is given back once it is mostly empty.
const KEPT_BUFFER: usize = 128 << 10;

const LINGER: Duration = Duration::from_millis(200);

pub(crate) struct Connection<'a, R, W> {
    reader: R,
    writer: W,
    session: Session<'a>,
    input: Vec<u8>,
    /// The length of the requests in `input` that have been served.
    served: usize,
    /// How many requests the last window left unserved. No other looks at them, which keeps the work linear.
    prefetched: usize,
    parser: Parser,
    out: Reply,
    has_input_ended: bool,
}

impl<'a, R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Connection<'a, R, W> {
    pub(crate) fn new(reader: R, writer: W, session: Session<'a>) -> Self {
        let (input, parser, out) = (Vec::new(), Parser::default(), Reply::new());
        Self { reader, writer, session, input, served: 0, prefetched: 0, parser, out, has_input_ended: false }
    }

    pub(crate) async fn serve(mut self) -> io::Result<()> {
        loop {
            let needs_input = self.run_batch();
            if self.out.has_overflowed {
                if self.out.limit as u64 == self.session.server.client_memory_limit(&self.session.limits) {
                    self.session.server.stats.evicted_clients.add(1);
                }
                return Ok(());
            }
            let (pending, output) = (self.input.len() - self.served, self.session.limits.output);
            self.publish();
            if self.out.buffer.len() as u64 > output.soft {
                timeout(output.soft_time, self.send()).await??;
            } else {
                self.send().await?;
            }
            if self.session.is_closing {
                return linger(self.reader, self.writer).await;
            }
            if !needs_input || self.input.len() - self.served != pending {
                // Other clients of this thread get a turn.
                tokio::task::yield_now().await;
            } else if self.has_input_ended {
                return Ok(());
            } else {
                self.tidy();
                let count = self.reader.read_buf(&mut self.input).await?;
                self.note_read(count);
            }
        }
    }

    /// Serves requests until a batch of replies is ready. Says whether it ran out of them first.
    fn run_batch(&mut self) -> bool {
        self.session.refresh(&mut self.out);
        while has_room(&self.session, &self.out) {
            let Self { session, out, parser, .. } = self;
            let pending = &self.input[self.served..];
            let parsed = parser
                .parse(pending, session.request_limits())
                .and_then(|len| check_held(session, len.unwrap_or(pending.len()) + parser.memory()).map(|()| len));
            match parsed {
                Ok(None) => return true,
                Ok(Some(len))
                    if Window::can_open(pending, len) && self.prefetched == 0 && session.prefetcher().is_some() =>
                {
                    self.run_window();
                }
                Ok(Some(len)) => {
                    if let args @ [_, ..] = &*parser.args(pending) {
                        session.handle(args, out);
                    }
                    parser.reset();
                    self.served += len;
                    self.prefetched = self.prefetched.saturating_sub(1);
                }
                Err(error) => {
                    session.report(&error, out);
                    session.is_closing = true;
                }
            }
        }
        false
    }

    /// Prefetches the keys of the next requests, and serves as many as the batch has room for.
    #[inline(never)]
    fn run_window(&mut self) {
        let Self { session, out, parser, .. } = self;
        let mut window = Window::default();
        window.fill(parser, &self.input[self.served..], session.request_limits());
        // One key has no other's wait to overlap with.
        if let keys @ [_, _, ..] = window.keys()
            && let Some(prefetcher) = session.prefetcher()
        {
            prefetcher.fetch(keys.iter().copied());
        }
        session.restart_timer();
        self.prefetched = window.requests().len();
        for (request, args) in window.requests() {
            if !has_room(session, out) || check_held(session, request.len + request.parser_memory).is_err() {
                break;
            }
            match request.command {
                Some(command) => session.handle_command(command, args, out),
                None if args.is_empty() => {}
                None => session.handle(args, out),
            }
            self.served += request.len;
            self.prefetched -= 1;
        }
    }

    async fn send(&mut self) -> io::Result<()> {
        let read_ahead = if self.session.is_authenticated() { MOST_READ_AHEAD } else { READ_SIZE as u64 };
        let read_ahead = read_ahead.min(self.session.limits.query_buffer) as usize;
        let mut sent = 0;
        while sent < self.out.buffer.len() {
            let room = read_ahead.saturating_sub(self.input.len()) as u64;
            let mut reader = (&mut self.reader).take(room);
            tokio::select! {
                biased;
                count = self.writer.write(&self.out.buffer[sent..]) => match count? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    count => sent += count,
                },
                count = reader.read_buf(&mut self.input), if room != 0 && !self.has_input_ended => self.note_read(count?),
            }
            if sent < self.out.buffer.len() {
                self.session.refresh(&mut self.out);
                self.publish();
            }
        }
        self.session.counters.bytes_out.add(sent as u64);
        self.out.buffer.clear();
        // Moving the rest down only when it is the smaller part keeps the copying linear.
        if self.served > self.input.len() / 2 {
            self.discard_served();
        }
        Ok(())
    }

    fn note_read(&mut self, count: usize) {
        self.has_input_ended = count == 0;
        self.session.counters.bytes_in.add(count as u64);
    }

    fn discard_served(&mut self) {
        self.input.drain(..std::mem::take(&mut self.served));
    }

    /// Sizes the buffers for the wait ahead.
    fn tidy(&mut self) {
        self.discard_served();
        let capacities = [self.input.capacity(), self.out.buffer.capacity()];
        for buffer in [&mut self.input, &mut self.out.buffer] {
            if buffer.capacity() > KEPT_BUFFER.max(buffer.len() * 4) {
                buffer.shrink_to(READ_SIZE);
            }
        }
        self.input.reserve(if self.input.is_empty() { READ_SIZE } else { READ_SIZE / 4 });
        if capacities != [self.input.capacity(), self.out.buffer.capacity()] {
            self.publish();
        }
    }

    fn publish(&mut self) {
        self.session.input_bytes = self.input.capacity() + self.parser.memory();
        self.session.publish(&self.out);
    }
}

/// Whether another request may be served before the replies are sent.
#[inline]
fn has_room(session: &Session, out: &Reply) -> bool {
    out.buffer.len() < REPLY_BATCH.min(out.limit / 2 + 1) && !session.is_closing && !out.has_overflowed
}

#[inline]
fn check_held(session: &Session, request_bytes: usize) -> Outcome {
    let too_much = Error::fixed("ERR Protocol error: request exceeds client-query-buffer-limit");
    if (request_bytes + session.transaction.bytes) as u64 > session.limits.query_buffer {
        Err(too_much)
    } else {
        Ok(())
    }
}

/// Closing a socket with unread input resets it, which can destroy the last reply on its way.
async fn linger(mut reader: impl AsyncRead + Unpin, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
    writer.shutdown().await?;
    timeout(LINGER, tokio::io::copy(&mut reader, &mut tokio::io::sink())).await?.map(drop)
}

/// Tells a peer why it will not be served.
pub(crate) async fn turn_away(
    reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    reason: Error,
) -> io::Result<()> {
    let mut out = Reply::new();
    out.error(&reason);
    writer.write_all(&out.buffer).await?;
    linger(reader, writer).await
}
