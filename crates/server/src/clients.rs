//! The register of connections, and the limits on them all together.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::task::AbortHandle;

pub(crate) struct Client {
    pub(crate) id: u64,
    pub(crate) address: String,
    pub(crate) local_address: String,
    connected: Instant,
    pub(crate) details: Mutex<Details>,
}

/// What a connection publishes about itself, once for each batch of commands.
pub(crate) struct Details {
    pub(crate) name: String,
    pub(crate) library: String,
    pub(crate) library_version: String,
    /// Set by `CLIENT NO-EVICT`.
    pub(crate) is_spared: bool,
    pub(crate) db: usize,
    pub(crate) is_resp3: bool,
    pub(crate) is_in_multi: bool,
    pub(crate) last_command: &'static str,
    pub(crate) last_active: Instant,
    /// Its share of the total, or `None` once it has left the register.
    memory: Option<u64>,
    task: Option<AbortHandle>,
}

impl Client {
    /// A line of `CLIENT LIST`.
    pub(crate) fn describe(&self) -> String {
        let (Self { id, address, local_address, .. }, details) = (self, self.details.lock());
        let Details { name, library, library_version, db, last_command, .. } = &*details;
        format!(
            "id={id} addr={address} laddr={local_address} name={name} age={} idle={} flags={} db={db} sub=0 psub=0 \
             tot-mem={} cmd={last_command} user=default resp={} lib-name={library} lib-ver={library_version}\n",
            self.connected.elapsed().as_secs(),
            details.last_active.elapsed().as_secs(),
            if details.is_in_multi { "x" } else { "N" },
            details.memory.unwrap_or(0),
            2 + u8::from(details.is_resp3),
        )
    }
}

/// The atomics order nothing: each client's share of `memory` changes under its own lock.
#[derive(Default)]
pub(crate) struct Clients {
    connected: Mutex<BTreeMap<u64, Arc<Client>>>,
    last_id: AtomicU64,
    memory: AtomicU64,
}

impl Clients {
    /// Registers a client and starts its task, unless there are `most` already.
    pub(crate) fn admit(
        &self,
        [address, local_address]: [String; 2],
        most: usize,
        start: impl FnOnce(Option<Arc<Client>>) -> AbortHandle,
    ) {
        let mut connected = self.connected.lock();
        if connected.len() >= most {
            drop(connected);
            return drop(start(None));
        }
        let (id, now) = (self.last_id.fetch_add(1, Relaxed) + 1, Instant::now());
        let details = Details {
            name: String::new(),
            library: String::new(),
            library_version: String::new(),
            is_spared: false,
            db: 0,
            is_resp3: false,
            is_in_multi: false,
            last_command: "NULL",
            last_active: now,
            memory: Some(0),
            task: None,
        };
        let client = Arc::new(Client { id, address, local_address, connected: now, details: Mutex::new(details) });
        connected.insert(id, client.clone());
        // Nobody can disconnect the client before it has a task to abort.
        let mut details = client.details.lock();
        drop(connected);
        details.task = Some(start(Some(client.clone())));
    }

    pub(crate) fn disconnect(&self, client: &Client) {
        self.connected.lock().remove(&client.id);
        let mut details = client.details.lock();
        self.memory.fetch_sub(details.memory.take().unwrap_or(0), Relaxed);
        if let Some(task) = details.task.take() {
            task.abort();
        }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Client>> {
        self.connected.lock().values().cloned().collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.connected.lock().len()
    }

    pub(crate) fn memory(&self) -> u64 {
        self.memory.load(Relaxed)
    }

    pub(crate) fn charge(&self, details: &mut Details, bytes: u64) {
        if let Some(charged) = details.memory.as_mut().filter(|charged| **charged != bytes) {
            self.memory.fetch_add(bytes.wrapping_sub(std::mem::replace(charged, bytes)), Relaxed);
        }
    }

    /// Disconnects the largest clients until the rest fit, and counts them.
    pub(crate) fn evict_down_to(&self, limit: u64) -> u64 {
        let mut evicted = 0;
        while self.memory() > limit {
            let weighed = self.all().into_iter().filter_map(|client| {
                let memory = Some(client.details.lock()).filter(|details| !details.is_spared)?.memory;
                Some((memory.filter(|&bytes| bytes != 0)?, client.clone()))
            });
            let Some((_, largest)) = weighed.max_by_key(|(memory, _)| *memory) else { break };
            self.disconnect(&largest);
            evicted += 1;
        }
        evicted
    }

    pub(crate) fn disconnect_idle(&self, timeout: Duration) {
        for client in self.all().iter().filter(|client| client.details.lock().last_active.elapsed() > timeout) {
            self.disconnect(client);
        }
    }
}
