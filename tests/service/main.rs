//! What a service relies on beyond `get` and `insert`: loading, atomic updates, hooks, replicas
//! and shared budgets.

mod allocations;
mod async_callers;
mod async_waits;
mod budgets;
mod compute;
mod compute_async;
mod cycles;
mod hand_over;
mod idle;
mod invalidation;
mod key_locks;
mod key_types;
mod lifetimes;
mod linearizability;
mod listeners;
mod loading;
mod refresh;
mod replicas;
mod resources;
mod retain;
mod support;
