//! Drives a 64 MiB cache from every core, and shows what the allocator really held.
//!
//! ```sh
//! cargo run --release --example replay                 # a generated Zipf workload
//! cargo run --release --example replay -- trace.csv    # `key[,size]` lines
//! zstd -dc trace.csv.zst | cargo run --release --example replay -- -
//! ```
//!
//! Each request is a lookup, and a miss inserts a newly allocated value of the request's size.

mod trace;
mod zipf;

use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use plimsoll::Cache;
use tikv_jemalloc_ctl::{epoch, stats};

use trace::{Batch, DEFAULT_SIZE, Trace};

#[global_allocator]
static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;

const MIB: u64 = 1 << 20;
const CACHE_LIMIT: u64 = 64 * MIB;
/// So little above the cache's limit that the program's own buffers bring this one into play.
const PROCESS_LIMIT: u64 = 65 * MIB;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Drives a 64 MiB cache from every core, and shows what the allocator really held
#[derive(Parser)]
#[command(name = "replay")]
struct Arguments {
    /// A file of `key[,size]` lines, or - for standard input [default: a Zipf workload]
    ///
    /// A key is any UTF-8 text. The size, in bytes, follows the last comma; without one it is
    /// 1,024. A line may be 64 KiB long.
    trace: Option<PathBuf>,
}

fn serve(cache: &Cache<String, Vec<u8>>, key: &str, size: u64) {
    // A value larger than the whole cache is not worth allocating.
    if cache.read(key, |_| ()).is_none() && size <= CACHE_LIMIT {
        // A refusal only means that the key misses again. The statistics count them.
        let _ = cache.insert(key.to_owned(), vec![0xA5; size as usize]);
    }
}

/// Runs `work` on each of `threads` threads, and returns the most that jemalloc was seen to hold.
fn peak_during(threads: usize, work: impl Fn(usize) -> Outcome<()> + Sync) -> Outcome<u64> {
    let work = &work;
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        let mut peak = 0;
        loop {
            let finished = workers.iter().all(|worker| worker.is_finished());
            peak = peak.max(allocated().map_err(|error| error.to_string())?);
            if finished {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        for worker in workers {
            worker.join().expect("a worker panicked")?;
        }
        Ok(peak)
    })
}

fn allocated() -> tikv_jemalloc_ctl::Result<u64> {
    epoch::advance()?;
    Ok(stats::allocated::read()? as u64)
}

fn open(path: &Path) -> Outcome<Trace<Box<dyn BufRead + Send>>> {
    if path == "-" {
        return Ok(Trace::new("standard input", Box::new(BufReader::new(io::stdin()))));
    }
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| format!("cannot open {name}: {error}"))?;
    Ok(Trace::new(&name, Box::new(BufReader::new(file))))
}

/// Returns jemalloc's peak and a description of the workload.
fn replay(cache: &Cache<String, Vec<u8>>, threads: usize, path: &Path) -> Outcome<(u64, String)> {
    // Threads take turns to read a batch, so a trace of any length needs little memory.
    let trace = Mutex::new(open(path)?);
    let peak = peak_during(threads, |_| {
        let mut batch = Batch::default();
        loop {
            trace.lock().expect("a worker panicked").refill(&mut batch)?;
            if batch.is_empty() {
                return Ok(());
            }
            batch.iter().for_each(|(key, size)| serve(cache, key, size));
        }
    })?;
    let trace = trace.into_inner().expect("a worker panicked");
    let mut description = trace.name().to_owned();
    if trace.requests() == 0 {
        return Err(format!("{description} has no requests; expected `key[,size]` lines").into());
    }
    if trace.without_size() > 0 {
        let count = trace.without_size();
        description += &format!(" ({count} requests had no `,size`, and got {DEFAULT_SIZE} bytes)");
    }
    Ok((peak, description))
}

fn generate(cache: &Cache<String, Vec<u8>>, threads: usize) -> Outcome<(u64, String)> {
    let peak = peak_during(threads, |index| {
        zipf::generate(index as u64, |key, size| serve(cache, key, size));
        Ok(())
    })?;
    Ok((peak, zipf::DESCRIPTION.to_owned()))
}

fn run(arguments: Arguments) -> Outcome<()> {
    let cache = Cache::builder().max_memory(CACHE_LIMIT).max_process_memory(PROCESS_LIMIT).build()?;
    let threads = thread::available_parallelism()?.get();

    let start = Instant::now();
    let (peak, workload) = match arguments.trace {
        Some(path) => replay(&cache, threads, &path)?,
        None => generate(&cache, threads)?,
    };
    let seconds = start.elapsed().as_secs_f64();
    cache.settle();

    let stats = cache.stats();
    let requests = stats.hits + stats.misses;
    let mib = |bytes: u64| bytes as f64 / MIB as f64;
    let report = format!(
        "{}\n\n\
         workload       {workload}\n\
         requests       {requests} on {threads} threads in {seconds:.2} s\n\
         throughput     {:.2} million a second, including making the requests and values\n\
         hit ratio      {:.1}%, with {} evicted and {} rejected\n\
         cache          {:.1} MiB used of its {} MiB limit\n\
         jemalloc peak  {:.1} MiB, {:.3} of the {} MiB process limit (sampled each millisecond)\n",
        cache.info().to_string().trim_end(),
        requests as f64 / seconds / 1e6,
        100.0 * stats.hit_ratio(),
        stats.evicted,
        stats.rejected,
        mib(stats.used_memory),
        mib(CACHE_LIMIT),
        mib(peak),
        peak as f64 / PROCESS_LIMIT as f64,
        mib(PROCESS_LIMIT),
    );
    Ok(io::stdout().write_all(report.as_bytes())?)
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("replay: {error}");
            ExitCode::FAILURE
        }
    }
}
