//! Builders, futures that are polled by hand, and guards against hanging.

use plimsoll::{Cache, CacheBuilder, Clock, HeapSize, InsertOptions, Loaded, Op};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

pub const KIB: usize = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const SECOND: Duration = Duration::from_secs(1);

/// Reached only by a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(60);

pub type Numbers = Cache<u64, u64>;
pub type Blobs = Cache<u64, Vec<u8>>;
pub type Action = fn(&Numbers);
pub type Outcome = Result<u64, &'static str>;

pub fn builder<K, V>(clock: &Clock) -> CacheBuilder<K, V>
where
    K: HeapSize + Send + Sync + 'static,
    V: HeapSize + Send + Sync + 'static,
{
    Cache::builder().clock(clock.clone()).seed(1).shards(4)
}

pub fn numbers() -> Numbers {
    builder(&Clock::manual()).build().unwrap()
}

pub fn put<V>(value: V) -> (Op<V>, ()) {
    (Op::Put(value, InsertOptions::default()), ())
}

/// Runs `work` on `threads` threads at once, giving each its number.
pub fn in_parallel<R: Send>(threads: u64, work: impl Fn(u64) -> R + Sync) -> Vec<R> {
    let (work, start) = (&work, &std::sync::Barrier::new(threads as usize));
    thread::scope(|scope| {
        let spawn = |number| {
            scope.spawn(move || {
                start.wait();
                work(number)
            })
        };
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
}

/// Turns a deadlock into a failure.
pub fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let handle = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_eq!(ended.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected), "the test hangs");
    handle.join().unwrap_or_else(|panic| resume_unwind(panic));
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Panics without printing, which the test harness cannot capture on the cache's own threads.
pub fn blow_up() -> ! {
    resume_unwind(Box::new("injected"))
}

#[track_caller]
pub fn panic_message<R>(run: impl FnOnce() -> R) -> String {
    let payload = catch_unwind(AssertUnwindSafe(run)).err().expect("it should panic");
    payload.downcast_ref::<&str>().map_or_else(|| payload.downcast_ref::<String>().unwrap().clone(), |s| s.to_string())
}

/// What a hook has heard. Clones share it.
#[derive(Clone)]
pub struct Journal<T>(Arc<Mutex<Vec<T>>>);

impl<T> Journal<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A future that moves only when the test says so. Dropping it cancels it.
pub struct Call<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl<'a, T> Call<'a, T> {
    /// Runs a future up to its first wait.
    #[track_caller]
    pub fn start(future: impl Future<Output = T> + 'a) -> Self {
        let mut call = Self { future: Box::pin(future), woken: Arc::default() };
        assert!(call.poll().is_pending(), "the call should wait");
        call
    }

    /// Uses a new waker each time, so waking an earlier one counts for nothing.
    pub fn poll(&mut self) -> Poll<T> {
        self.woken = Arc::default();
        self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.woken.clone())))
    }

    pub fn was_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    #[track_caller]
    pub fn finish(mut self) -> T {
        assert!(self.was_woken(), "an executor would never poll this call again");
        let Poll::Ready(output) = self.poll() else { panic!("the call still waits") };
        output
    }
}

/// The output of a future that must not wait.
#[track_caller]
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    let polled = std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(output) = polled else { panic!("the call should not wait") };
    output
}

/// A load whose loader, if it is run, waits to be given its outcome.
pub struct HeldLoad<'a> {
    pub call: Call<'a, Result<Loaded<u64>, &'static str>>,
    outcome: oneshot::Sender<Outcome>,
}

impl<'a> HeldLoad<'a> {
    #[track_caller]
    pub fn start(cache: &'a Numbers, key: u64) -> Self {
        let (outcome, given) = oneshot::channel();
        Self {
            call: Call::start(async move { cache.load_async(&key, || async { given.await.unwrap() }).await }),
            outcome,
        }
    }

    #[track_caller]
    pub fn release(self, outcome: Outcome) -> Outcome {
        self.outcome.send(outcome).unwrap();
        self.call.finish().map(Loaded::into_value)
    }
}

/// Joins the load in flight, and loads `own` if it has to take over.
#[track_caller]
pub fn waiter(cache: &Numbers, key: u64, own: u64) -> Call<'_, u64> {
    Call::start(async move { cache.get_or_insert_with_async(&key, || async { own }).await })
}
