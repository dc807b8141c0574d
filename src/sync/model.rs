//! What a loom model may choose.

use std::cell::Cell;

// A real thread-local: loom runs all the threads of one model on one system thread.
std::thread_local!(static PATIENT_BATCHES: Cell<usize> = const { Cell::new(0) });

/// Sets how many batches wait for readers to pass by themselves before a writer ejects them.
pub fn set_patient_batches(batches: usize) {
    PATIENT_BATCHES.set(batches);
}

pub(crate) fn patient_batches() -> usize {
    PATIENT_BATCHES.get()
}
