//! Freeing what has left the cache: not while a reader uses it, never under a lock, and off the
//! caller's thread if it is big.
//!
//! A shard retires things into its [`Limbo`], which seals them into batches. Each batch gets a
//! ticket from the cache's [`grace::Grace`], and is ripe once every reader has passed it or been
//! ejected. [`route`] says who then frees it: a writer that has unlocked, or one of the [`Workers`].
//! What ejected readers still use is [`spared`] until they have done.

#![allow(unsafe_code)]

mod audit;
pub(crate) mod caller;
mod disposal;
mod grace;
mod limbo;
mod per_thread;
mod pin;
mod queue;
mod reclaimer;
mod route;
mod spared;
mod stats;
mod underway;
mod unheard;
mod workers;

pub(crate) use disposal::{Disposal, Garbage, Heard};
pub(crate) use grace::{Holdouts, Ticket};
pub(crate) use limbo::Limbo;
pub(crate) use pin::{Ejected, Pin, ReaderSlot};
pub(crate) use reclaimer::{Callbacks, Context, Reclaimer};
pub(crate) use route::Route;
pub(crate) use stats::FreeStats;
pub(crate) use unheard::Subject;
pub(crate) use workers::{Job, Workers};
