//! The operating system's figure for this process. Asking jemalloc might itself prompt a purge.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::report::MIB;

pub struct Resident(System);

impl Resident {
    pub fn new() -> Self {
        Self(System::new().expect("the system can be queried"))
    }

    pub fn mib(&mut self) -> f64 {
        let pid = sysinfo::get_current_pid().expect("this process has an id");
        let memory = ProcessRefreshKind::nothing().with_memory();
        self.0.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        self.0.process(pid).expect("this process exists").memory() as f64 / MIB as f64
    }
}
