//! Messages for a client that answer none of its requests: published ones, invalidations, and `MONITOR`'s lines.
//!
//! Any thread posts them, and the connection collects them between commands. So a message follows the replies
//! that were written before it was posted, and comes before those of later commands.

use super::memory::ClientMemory;
use crate::resp::Reply;
use parking_lot::Mutex;
use plimsoll::ExemptMemory;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

/// What a sender must know of the connection.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) is_resp3: bool,
    pub(crate) is_subscribed: bool,
    /// Set by `CLIENT NO-EVICT`.
    pub(crate) is_spared: bool,
    /// The hard limit on its output.
    pub(crate) limit: u64,
}

pub(crate) struct Mailbox {
    /// Written under the lock, which orders the messages. The wake that follows orders it with the task's next poll.
    has_mail: AtomicBool,
    inbox: Mutex<Inbox>,
    all_clients: Arc<ClientMemory>,
}

struct Inbox {
    messages: Reply,
    terms: Terms,
    /// `None` once the connection has gone.
    task: Option<Waker>,
    charge: ExemptMemory,
}

impl Mailbox {
    pub(super) fn new(all_clients: Arc<ClientMemory>) -> Self {
        let inbox = Inbox { messages: Reply::new(), terms: Terms::default(), task: None, charge: Default::default() };
        Self { has_mail: AtomicBool::new(false), inbox: Mutex::new(inbox), all_clients }
    }

    pub(crate) fn open(&self, task: Waker) {
        self.inbox.lock().task = Some(task);
    }

    pub(super) fn close(&self) {
        let inbox = &mut *self.inbox.lock();
        (inbox.task, inbox.messages.buffer) = (None, Vec::new());
        self.recharge(inbox);
    }

    pub(crate) fn set_terms(&self, terms: Terms) {
        let inbox = &mut *self.inbox.lock();
        (inbox.terms, inbox.messages.is_resp3, inbox.messages.limit) = (terms, terms.is_resp3, terms.limit as usize);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.inbox.lock().task.is_some()
    }

    /// It never waits for the client. One that cannot be sent a message is disconnected, so none is missed in silence.
    pub(crate) fn post(&self, write: impl FnOnce(&mut Reply, Terms)) {
        let inbox = &mut *self.inbox.lock();
        let Some(task) = &inbox.task else { return };
        if !inbox.messages.has_overflowed {
            write(&mut inbox.messages, inbox.terms);
        }
        // The largest clients go between batches. This stops one command, with many recipients, from getting far ahead.
        // Only small mailboxes have that leeway, so that a stalled client does not use it up.
        let (size, limit) = (inbox.messages.buffer.capacity() as u64, self.all_clients.limit());
        let (growth, leeway) =
            (size.saturating_sub(inbox.charge.bytes()), if size > limit / 4 { 0 } else { limit / 4 });
        let is_far_over = growth != 0 && self.all_clients.used() + growth > limit.saturating_add(leeway);
        let is_too_long = inbox.messages.has_overflowed || inbox.messages.len() > inbox.messages.limit;
        if is_too_long || is_far_over && !inbox.terms.is_spared {
            (inbox.messages.buffer, inbox.messages.has_overflowed) = (Vec::new(), true);
        }
        if !self.has_mail.swap(true, Relaxed) || inbox.messages.has_overflowed {
            task.wake_by_ref();
        }
        self.recharge(inbox);
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    #[inline]
    pub(crate) fn collect(&self, out: &mut Reply) {
        if self.has_mail() {
            self.move_messages(out);
        }
    }

    #[inline(never)]
    fn move_messages(&self, out: &mut Reply) {
        let inbox = &mut *self.inbox.lock();
        self.has_mail.store(false, Relaxed);
        out.has_overflowed |= inbox.messages.has_overflowed;
        out.append(&std::mem::take(&mut inbox.messages.buffer));
        self.recharge(inbox);
    }

    /// The length of its messages, or `None` if some have been dropped.
    pub(crate) fn unsent(&self) -> Option<usize> {
        let messages = &self.inbox.lock().messages;
        (!messages.has_overflowed).then(|| messages.len())
    }

    pub(super) fn memory(&self) -> u64 {
        self.inbox.lock().charge.bytes()
    }

    fn recharge(&self, inbox: &mut Inbox) {
        let bytes = inbox.messages.buffer.capacity() as u64;
        self.all_clients.change_share(inbox.charge.bytes(), bytes);
        inbox.charge.set(bytes);
    }
}
