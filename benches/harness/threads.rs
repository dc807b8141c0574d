//! Pinned threads. The main thread is never pinned, so it always sees every allowed core.

use std::{panic, thread};

use core_affinity::CoreId;

fn cores() -> Vec<CoreId> {
    core_affinity::get_core_ids().expect("the list of cores is available")
}

/// The cores that this process can keep busy, given its affinity mask and any CPU quota.
pub fn core_count() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// One thread, and one for each core.
pub fn default_thread_counts() -> Vec<usize> {
    let mut counts = vec![1, core_count()];
    counts.dedup();
    counts
}

/// Runs `work` on one thread for each input, dealing the threads to the cores in turn.
pub fn on_pinned_threads<T: Send, R: Send>(
    name: &str,
    inputs: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let work = &work;
    thread::scope(|scope| {
        let spawn = |(input, core)| {
            thread::Builder::new()
                .name(name.to_owned())
                .spawn_scoped(scope, move || {
                    if !core_affinity::set_for_current(core) {
                        eprintln!("warning: could not pin a thread to core {}", core.id);
                    }
                    work(input)
                })
                .expect("a thread starts")
        };
        let cores = cores().into_iter().cycle();
        let handles: Vec<_> = inputs.into_iter().zip(cores).map(spawn).collect();
        handles.into_iter().map(|handle| handle.join().unwrap_or_else(|e| panic::resume_unwind(e))).collect()
    })
}
