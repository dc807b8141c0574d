//! One connection's state, and the path of a command from its words to its reply.

use crate::clients::Client;
use crate::commands::transaction::{Transaction, aborted};
use crate::commands::{self, Command, Handler};
use crate::config::Limits;
use crate::error::{Error, Outcome};
use crate::keyspace::{Db, Prefetcher};
use crate::observed::Observed;
use crate::resp::{Args, Reply, RequestLimits};
use crate::state::State;
use crate::stats::Counters;
use std::sync::Arc;
use std::time::Instant;

/// No reply is longer, whatever the settings, so that one request cannot exhaust memory.
const LONGEST_REPLY: u64 = 2 << 30;

pub(crate) struct Session<'a> {
    pub(crate) server: &'a State,
    pub(crate) client: &'a Client,
    pub(crate) limits: Arc<Limits>,
    pub(crate) counters: &'a Counters,
    pub(crate) db: usize,
    pub(crate) has_authenticated: bool,
    pub(crate) transaction: Transaction,
    /// Nothing more is read, and the connection closes once its replies are sent.
    pub(crate) is_closing: bool,
    /// The memory of the request buffers.
    pub(crate) input_bytes: usize,
    last_command: &'static str,
    /// When the last command ended or the batch began, which saves reading the clock twice.
    last_active: Instant,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.transaction.clear(&self.server.keyspace);
        self.server.clients.disconnect(self.client);
    }
}

impl<'a> Session<'a> {
    pub(crate) fn new(server: &'a State, client: &'a Client) -> Self {
        server.keyspace.review_prefetching();
        let limits = server.settings.limits();
        Self {
            server,
            client,
            has_authenticated: !limits.has_password(),
            limits,
            counters: server.stats.of_this_thread(),
            db: 0,
            transaction: Transaction::default(),
            is_closing: false,
            input_bytes: 0,
            last_command: "NULL",
            last_active: Instant::now(),
        }
    }

    /// Catches up with the settings, the time and the thread, after a wait.
    pub(crate) fn refresh(&mut self, out: &mut Reply) {
        if !self.server.settings.is_current(&self.limits) {
            self.limits = self.server.settings.limits();
        }
        let shared_limit = self.server.client_memory_limit(&self.limits);
        let is_spared = shared_limit != u64::MAX && self.client.details.lock().is_spared;
        let longest = LONGEST_REPLY.max(self.limits.longest_bulk.saturating_mul(2));
        out.limit = self.limits.output.hard.min(longest).min(if is_spared { u64::MAX } else { shared_limit }) as usize;
        (self.counters, self.last_active) = (self.server.stats.of_this_thread(), Instant::now());
    }

    /// Keeps the time since the last command out of the next one's statistics.
    pub(crate) fn restart_timer(&mut self) {
        self.last_active = Instant::now();
    }

    /// Shows the connection's state to others, and applies `maxmemory-clients`.
    pub(crate) fn publish(&self, out: &Reply) {
        let mut details = self.client.details.lock();
        (details.db, details.is_resp3, details.is_in_multi) = (self.db, out.is_resp3, self.transaction.is_open());
        (details.last_command, details.last_active) = (self.last_command, self.last_active);
        let memory = self.input_bytes + out.buffer.capacity() + self.transaction.bytes;
        self.server.clients.charge(&mut details, memory as u64);
        drop(details);
        self.server.evict_clients(&self.limits);
    }

    #[inline]
    pub(crate) fn is_authenticated(&self) -> bool {
        self.has_authenticated || !self.limits.has_password()
    }

    #[inline]
    pub(crate) fn request_limits(&self) -> RequestLimits {
        RequestLimits { longest_bulk: self.limits.longest_bulk, is_authenticated: self.is_authenticated() }
    }

    #[inline]
    pub(crate) fn database(&self) -> Db<'_> {
        Db {
            keyspace: &self.server.keyspace,
            index: self.db,
            counters: self.counters,
            limits: &self.limits,
            incoming: 0,
        }
    }

    /// `None` where looking ahead in a pipeline is not worth it, or not the client's due.
    #[inline]
    pub(crate) fn prefetcher(&self) -> Option<Prefetcher<'_>> {
        self.database().worth_prefetching().filter(|_| self.is_authenticated())
    }

    pub(crate) fn selected_cache(&self) -> Option<&'a dyn Observed> {
        self.server.caches().into_iter().find(|&(index, _)| index == self.db).map(|(_, cache)| cache)
    }

    #[inline]
    pub(crate) fn handle(&mut self, args: Args, out: &mut Reply) {
        match commands::find(args, self.server.is_admin()) {
            Ok(command) => self.handle_command(command, args, out),
            // A web page may be making a browser send us commands in a form.
            Err(_) if [&b"post"[..], b"host:"].iter().any(|word| word.eq_ignore_ascii_case(args[0])) => {
                self.is_closing = true;
            }
            Err(error) => self.refuse(None, &error, out),
        }
    }

    /// As [`handle`](Self::handle), for a request whose command has been looked up.
    #[inline]
    pub(crate) fn handle_command(&mut self, command: &'static Command, args: Args, out: &mut Reply) {
        self.last_command = command.name;
        if let Err(error) = self.admit(command, args) {
            return self.refuse(Some(command), &error, out);
        }
        if self.transaction.is_open()
            && !matches!(command.name, "exec" | "discard" | "multi" | "watch" | "quit" | "reset")
        {
            self.transaction.enqueue(command, args);
            return out.status("QUEUED");
        }
        let locks = &self.server.keyspace.locks;
        locks.holding(command.stripes(args, locks), command.writes(), || self.run(command, args, out));
    }

    #[inline]
    fn admit(&self, command: &Command, args: Args) -> Outcome {
        if !command.takes(args.len()) {
            return Err(Error::arity(command.name));
        }
        if !self.is_authenticated() && !matches!(command.name, "auth" | "hello" | "quit" | "reset") {
            return Err(Error::fixed("NOAUTH Authentication required."));
        }
        if self.transaction.is_open() && command.name == "shutdown" {
            return Err(Error::fixed("ERR Command not allowed inside a transaction"));
        }
        if command.may_grow() {
            self.database().check_fits(incoming_bytes(args))?;
            self.server.make_room()?;
        }
        Ok(())
    }

    /// Answers a command that was not run.
    #[cold]
    fn refuse(&mut self, command: Option<&Command>, error: &Error, out: &mut Reply) {
        self.transaction.fail();
        if let Some(command) = command {
            self.counters.commands[command.index].rejected.add(1);
            if command.name == "exec" {
                self.transaction.clear(&self.server.keyspace);
                return self.report(&aborted(error), out);
            }
        }
        self.report(error, out);
    }

    pub(crate) fn report(&self, error: &Error, out: &mut Reply) {
        self.server.stats.count_error(error);
        out.error(error);
    }

    /// The caller has admitted the command, and holds its keys' locks.
    #[inline]
    pub(crate) fn run(&mut self, command: &Command, args: Args, out: &mut Reply) {
        let (start, started) = (out.buffer.len(), self.last_active);
        let outcome = match command.handler {
            Handler::Data(handler) => {
                let incoming = if command.may_grow() { incoming_bytes(args).max(1) } else { 0 };
                handler(Db { incoming, ..self.database() }, args, out)
            }
            Handler::Control(handler) | Handler::Standalone(handler) => handler(self, args, out),
            Handler::Parent => Err(Error::arity(command.name)),
        };
        self.last_active = Instant::now();
        let counters = &self.counters.commands[command.index];
        counters.calls.add(1);
        counters.nanos.add((self.last_active - started).as_nanos() as u64);
        if let Err(error) = outcome {
            counters.failed.add(1);
            out.buffer.truncate(start);
            self.report(&error, out);
        }
    }
}

#[inline]
fn incoming_bytes(args: Args) -> u64 {
    args[1..].iter().map(|arg| arg.len() as u64).sum()
}
