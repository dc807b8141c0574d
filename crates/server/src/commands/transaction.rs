//! `MULTI`, `EXEC` and `WATCH`.
//!
//! A write raises the alarm of those who watch its key. Eviction, expiry and flushes raise none:
//! `EXEC` sees that a key which existed has gone, and it cannot have come back without a write.

use super::Command;
use crate::error::{Error, Outcome};
use crate::keyspace::{Alarm, Db, Keyspace};
use crate::resp::{ArgList, Args, Reply};
use crate::session::Session;
use crate::value::Blob;
use plimsoll::Sizer;
use std::sync::atomic::Ordering::Relaxed;

type Queued = (&'static Command, Box<[Blob]>);

#[derive(Default)]
pub(crate) struct Transaction {
    /// Present between `MULTI` and `EXEC`.
    queue: Option<Vec<Queued>>,
    has_failed: bool,
    watches: Vec<Watch>,
    alarm: Alarm,
    /// What the queue and the watches hold, which counts as the client's buffers.
    pub(crate) bytes: usize,
}

struct Watch {
    db: usize,
    key: Blob,
    existed: bool,
}

impl Transaction {
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.queue.is_some()
    }

    pub(crate) fn enqueue(&mut self, command: &'static Command, args: Args) {
        if let Some(queue) = self.queue.as_mut().filter(|_| !self.has_failed) {
            let args: Box<[Blob]> = args.iter().map(|&arg| arg.into()).collect();
            self.bytes += Sizer::of(&args).bytes() as usize + size_of::<Queued>();
            queue.push((command, args));
        }
    }

    /// Dooms the open transaction, if there is one.
    pub(crate) fn fail(&mut self) {
        self.has_failed = self.is_open();
    }

    /// Ends the transaction and every watch.
    pub(crate) fn clear(&mut self, keyspace: &Keyspace) {
        self.watches.iter().for_each(|watch| keyspace.locks.unwatch(&watch.key, &self.alarm));
        *self = Self::default();
    }
}

pub(super) fn multi(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    if session.transaction.is_open() {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    session.transaction.queue = Some(Vec::new());
    out.ok();
    Ok(())
}

pub(super) fn discard(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    if !session.transaction.is_open() {
        return Err(Error::fixed("ERR DISCARD without MULTI"));
    }
    unwatch(session, args, out)
}

pub(super) fn watch(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    if session.transaction.is_open() {
        return Err(Error::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    for &key in &args[1..] {
        if session.server.keyspace.locks.watch(session.db, key, &session.transaction.alarm) {
            let watch = Watch { db: session.db, key: key.into(), existed: session.database().contains(key) };
            // The key is held here and in its stripe.
            session.transaction.bytes += 2 * (size_of::<Watch>() + key.len());
            session.transaction.watches.push(watch);
        }
    }
    out.ok();
    Ok(())
}

pub(super) fn unwatch(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    session.transaction.clear(&session.server.keyspace);
    out.ok();
    Ok(())
}

pub(crate) fn aborted(reason: &Error) -> Error {
    let reason = reason.0.strip_prefix("ERR ").unwrap_or(&reason.0);
    Error::new(format!("EXECABORT Transaction discarded because of: {reason}"))
}

pub(super) fn exec(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    let queue = session.transaction.queue.take().ok_or(Error::fixed("ERR EXEC without MULTI"))?;
    let queue: Vec<(_, ArgList)> =
        queue.iter().map(|(command, args)| (*command, args.iter().map(|arg| &**arg).collect())).collect();
    let outcome = run_queue(session, &queue, out);
    session.transaction.clear(&session.server.keyspace);
    outcome
}

fn run_queue(session: &mut Session, queue: &[(&'static Command, ArgList)], out: &mut Reply) -> Outcome {
    if session.transaction.has_failed {
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    }
    let server = session.server;
    if queue.iter().any(|(command, _)| command.may_grow()) {
        server.make_room().map_err(|error| aborted(&error))?;
    }
    let locks = &server.keyspace.locks;
    let watched = session.transaction.watches.iter().map(|watch| locks.stripe_of(&watch.key));
    let stripes = queue.iter().map(|(command, args)| command.stripes(args, locks)).chain(watched).fold(0, |a, b| a | b);
    locks.holding(stripes, true, || {
        let has_gone =
            |watch: &Watch| watch.existed && !Db { index: watch.db, ..session.database() }.contains(&watch.key);
        if session.transaction.alarm.load(Relaxed) || session.transaction.watches.iter().any(has_gone) {
            return out.null_array();
        }
        out.array(queue.len());
        queue.iter().for_each(|(command, args)| session.run(command, args, out));
    });
    Ok(())
}
