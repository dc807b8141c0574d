//! Keys that expiry passed over because they were held. Under back-to-back scripts it might never find them free.

use crate::value::Blob;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Further keys wait for the next sweep.
const MOST_BYTES: usize = 256 << 10;

/// A database's number, and a key in it.
type Named = (usize, Blob);

#[derive(Default)]
pub(crate) struct Overdue {
    /// With the bytes that they take.
    keys: Mutex<(Vec<Named>, usize)>,
    added: Notify,
}

impl Overdue {
    /// The key may be live: eviction's victims come here too.
    #[cold]
    pub(super) fn add(&self, db: usize, key: &[u8]) {
        let (keys, bytes) = &mut *self.keys.lock();
        if *bytes < MOST_BYTES {
            *bytes += size_of::<Named>() + key.len();
            keys.push((db, key.into()));
            self.added.notify_one();
        }
    }

    pub(crate) async fn wait(&self) {
        self.added.notified().await;
    }

    pub(super) fn take(&self) -> Vec<Named> {
        std::mem::take(&mut *self.keys.lock()).0
    }
}
