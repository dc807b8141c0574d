//! What can happen to a whole process: a fork, a stop, a seccomp filter. Each test forks one child.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use plimsoll::{Cache, Clock, Op};

use crate::alone;
use crate::support::*;

/// Runs `test` in a forked child, which must succeed. If the child stops, it is continued two seconds later.
#[track_caller]
fn in_a_child(test: impl FnOnce()) {
    // SAFETY: the child runs only `test`, and leaves without unwinding into the harness.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(2 * PATIENCE.as_secs() as u32);
            libc::_exit(catch_unwind(AssertUnwindSafe(test)).is_err().into());
        }
        let mut status = 0;
        while libc::waitpid(child, &mut status, libc::WUNTRACED) == child && libc::WIFSTOPPED(status) {
            thread::sleep(2 * SECOND);
            libc::kill(child, libc::SIGCONT);
        }
        assert!(!libc::WIFSIGNALED(status), "the child died of signal {}", libc::WTERMSIG(status));
        assert_eq!(libc::WEXITSTATUS(status), 0, "the child panicked");
    }
}

/// Answers these system calls with `action`, in this thread and those that it starts.
fn filter(calls: &[libc::c_long], action: u32) {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for &call in calls {
        steps.extend([step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1), step(libc::BPF_RET, action, 0)]);
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the program outlives the calls, and the kernel copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}

/// Has maintenance expire a value, and a worker drop it, past a reader that is idle.
fn use_both_threads(cache: &Cache<u64, Tracked>) {
    let tracker = Tracker::with_capacity(1);
    cache.insert_with_ttl(0, tracker.value(MIB), 10 * MILLISECOND).unwrap();
    cache.contains_key(&0);
    wait_until("the value is freed", || tracker.is_dropped(0));
    assert!(tracker.was_dropped_on_worker(0));
}

fn new_cache() -> Cache<u64, Tracked> {
    seeded(&Clock::system()).max_memory(LIMIT).build().unwrap()
}

#[test]
fn a_forked_child_can_build_caches_and_drop_those_that_it_inherited() {
    let _alone = alone();
    let (cache, gate) = (new_cache(), Gate::default());
    use_both_threads(&cache);
    let mut inherited = Some(cache);
    let weak = inherited.as_ref().unwrap().downgrade();
    let locked = seeded::<Claim>(&Clock::system()).build().unwrap();
    thread::scope(|scope| {
        // The fork leaves this lock held for ever.
        scope.spawn(|| locked.compute(0, |_| (Op::Keep, gate.pass())));
        gate.wait_for_arrival();
        in_a_child(|| {
            let own = new_cache();
            use_both_threads(&own);
            // SAFETY: the child never returns to the owner of `locked`, and has no other thread that uses it.
            drop((inherited.take(), unsafe { std::ptr::read(&locked) }));
            assert!(weak.upgrade().is_none());
            use_both_threads(&own);
            in_a_child(|| use_both_threads(&new_cache()));
        });
        gate.open();
    });
    use_both_threads(&inherited.unwrap());
}

#[test]
fn a_cache_that_was_not_written_before_a_fork_works_in_the_child() {
    let _alone = alone();
    let cache = new_cache();
    assert!(!cache.contains_key(&0));
    in_a_child(|| {
        use_both_threads(&cache);
        let tracker = Tracker::with_capacity(1);
        cache.insert(0, tracker.value(10)).unwrap();
        drop(cache);
        tracker.assert_each_dropped_once();
    });
}

#[test]
fn no_call_is_made_that_systemd_forbids_as_resources() {
    use libc::*;
    let _alone = alone();
    let resources = [
        SYS_ioprio_set,
        SYS_mbind,
        SYS_migrate_pages,
        SYS_move_pages,
        SYS_sched_setaffinity,
        SYS_sched_setattr,
        SYS_sched_setparam,
        SYS_sched_setscheduler,
        SYS_set_mempolicy,
        SYS_setpriority,
    ];
    in_a_child(|| {
        filter(&resources, SECCOMP_RET_KILL_PROCESS);
        let cache = new_cache();
        use_both_threads(&cache);
        cache.release_memory();
        cache.doctor();
    });
}

#[test]
fn a_waiting_insert_does_not_count_the_time_that_the_process_was_stopped() {
    let _alone = alone();
    in_a_child(|| {
        let (gate, inserted) = (Gate::default(), AtomicU64::new(0));
        let cache = seeded(&Clock::system()).max_memory(LIMIT).on_removal(gate.listener()).build().unwrap();
        thread::scope(|scope| {
            let insert = |_| cache.insert(0, Claim(MIB)).map(|()| _ = inserted.fetch_add(1, SeqCst));
            let writer = scope.spawn(move || (0..100).try_for_each(insert));
            wait_until("the backlog is nearly at its bound", || inserted.load(SeqCst) >= LIMIT / MIB);
            thread::sleep(50 * MILLISECOND);
            // SAFETY: it takes no pointer.
            unsafe { libc::raise(libc::SIGSTOP) };
            thread::sleep(50 * MILLISECOND);
            assert!(inserted.load(SeqCst) < 100);
            gate.open();
            assert_eq!(writer.join().unwrap(), Ok(()));
        });
    });
}

#[test]
fn no_value_is_lost_where_membarrier_is_filtered_late() {
    let _alone = alone();
    in_a_child(|| {
        let (tracker, cache) = (Tracker::with_capacity(2), seeded(&Clock::manual()).build().unwrap());
        assert!(!cache.contains_key(&0));
        thread::scope(|scope| _ = scope.spawn(|| cache.contains_key(&0)));
        filter(&[libc::SYS_membarrier], libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
        (0..2).for_each(|key| cache.insert(key, tracker.value(MIB)).unwrap());
        cache.remove(&0);
        drop(cache);
        tracker.assert_each_dropped_once();
    });
}
