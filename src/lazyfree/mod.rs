//! Freeing what has left the cache: not before readers are done with it, never under a lock,
//! and off the caller's thread if it is big.
//!
//! A shard retires things into its [`Limbo`], which seals them into batches. Each batch gets a
//! ticket from the cache's [`grace::Grace`], and is ripe once no reader can still see its contents.
//! [`route`] says who then frees it: a writer that has unlocked, or the budget's [`Worker`].

#![allow(unsafe_code)]

mod audit;
pub(crate) mod caller;
mod fallback;
mod grace;
mod limbo;
mod per_thread;
mod reclaimer;
mod route;
mod worker;

pub(crate) use grace::{FullPin, Pin, ReaderSlot, Ticket};
pub(crate) use limbo::Limbo;
pub(crate) use reclaimer::{Disposal, FreeStats, Garbage, Heard, Reclaimer};
pub(crate) use route::Route;
pub(crate) use worker::Worker;
