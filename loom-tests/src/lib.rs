//! Loom models over plimsoll's production source. Run them with `cargo loom`; any other build of
//! this crate is empty.

#![cfg(all(test, plimsoll_loom))]

mod backlog;
mod compute;
mod compute_async;
mod credit;
mod expiry;
mod grace;
mod key_lock;
mod limits;
mod loading;
mod moves;
mod refresh;
mod rest;
mod support;
mod table;
mod visibility;
mod worker;
