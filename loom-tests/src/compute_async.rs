//! `compute_async` against its cancellation, and against plain writes.

use crate::support::{cache, model, outcomes, spawn};
use loom::thread::{self, Thread};
use plimsoll::{Cache, InsertOptions, Op, Rejected};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Loom reports a wake that is lost as a deadlock.
fn increment(cache: &Cache<u64, u64>) -> Result<(), Rejected> {
    let decide = |old: Option<u64>| async move { (Op::Put(old.unwrap_or(0) + 1, InsertOptions::default()), ()) };
    let (mut call, waker) = (pin!(cache.compute_async(0, decide)), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match call.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending => thread::park(),
        }
    }
}

/// A call that never decides. It has its turn, or a place in the line.
fn stuck(cache: &Cache<u64, u64>) -> impl Future {
    let mut call = Box::pin(cache.compute_async(0, |_| std::future::pending::<(Op<u64>, ())>()));
    assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    call
}

#[test]
fn cancelled_compute_hands_over() {
    model(3, || {
        let cache = cache();
        let first = stuck(&cache);
        let others = [(); 2].map(|()| spawn(&cache, increment));
        drop(first);
        others.into_iter().for_each(|other| other.join().unwrap().unwrap());
        assert_eq!(cache.get(&0), Some(2));
    });
}

#[test]
fn compute_cancelled_in_the_line_lets_nobody_in_early() {
    model(3, || {
        let cache = cache();
        let (first, second) = (stuck(&cache), stuck(&cache));
        let last = spawn(&cache, increment);
        drop(second);
        assert_eq!(cache.get(&0), None);
        drop(first);
        last.join().unwrap().unwrap();
        assert_eq!(cache.get(&0), Some(1));
    });
}

#[test]
fn compute_async_against_an_insert() {
    let results = outcomes(3, || {
        let cache = cache();
        let counter = spawn(&cache, increment);
        cache.insert(0, 10).unwrap();
        let was_overtaken = counter.join().unwrap().is_err();
        cache.get(&0).unwrap() + 100 * u64::from(was_overtaken)
    });
    assert_eq!(results, [10, 11, 110]);
}
