//! The clients that have sent `MONITOR`.

use crate::clients::Client;
use crate::resp::words;
use parking_lot::Mutex;
use plimsoll::ExemptMemory;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

#[derive(Default)]
pub(crate) struct Monitors {
    /// Held while a line is timed and sent, so that the times do not go back.
    clients: Mutex<Vec<Arc<Client>>>,
    /// Written under the lock. It orders nothing.
    has_any: AtomicBool,
}

impl Monitors {
    pub(crate) fn add(&self, client: &Arc<Client>) {
        let mut clients = self.clients.lock();
        clients.push(client.clone());
        self.has_any.store(true, Relaxed);
    }

    pub(crate) fn remove(&self, client: &Client) {
        let mut clients = self.clients.lock();
        clients.retain(|other| other.id != client.id);
        self.has_any.store(!clients.is_empty(), Relaxed);
    }

    #[inline]
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    /// Shows them a command. Every word is escaped, so it is one line.
    pub(crate) fn feed<'a>(&self, db: usize, source: &str, args: impl Iterator<Item = &'a [u8]>) {
        let (mut exempt, mut command) =
            (ExemptMemory::default(), format!(" [{db} {}]", source.escape_debug()).into_bytes());
        for arg in args {
            // An escape has up to four bytes, and the vector may double.
            exempt.set(exempt.bytes() + 8 * arg.len() as u64);
            command.push(b' ');
            words::show(arg, &mut command);
        }
        let (clients, now) = (self.clients.lock(), UNIX_EPOCH.elapsed().unwrap_or_default());
        let time = format!("+{}.{:06}", now.as_secs(), now.subsec_micros());
        for client in clients.iter() {
            client.mailbox.post(|out, _| [time.as_bytes(), &command, b"\r\n"].iter().for_each(|part| out.append(part)));
        }
    }
}
