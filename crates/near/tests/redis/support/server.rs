//! A redis-server process of our own, on a free loopback port.

use redis::{Connection, FromRedisValue, RedisResult};
use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// How long anything may take before it counts as never happening.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server {
    pub port: u16,
    child: Child,
    directory: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(String::new)
    }

    /// `config` gives extra lines of redis.conf, anew for each attempt.
    pub fn start_with(config: impl Fn() -> String) -> Self {
        let mut log = String::new();
        // Another process may take a port between our finding it free and the server binding it.
        for _ in 0..10 {
            let (port, directory) = (free_port(), TempDir::new().unwrap());
            let text = format!("bind 127.0.0.1\nport {port}\nsave \"\"\n{}\n", config());
            fs::write(directory.path().join("redis.conf"), text).unwrap();
            let mut server = Self { port, child: spawn(&directory), directory };
            match server.await_ready() {
                Ok(()) => return server,
                Err(output) => log = output,
            }
        }
        panic!("redis-server does not start:\n{log}");
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn connection(&self) -> Connection {
        redis::Client::open(self.url()).unwrap().get_connection().unwrap()
    }

    /// Runs a command, given as words, as another client.
    pub fn try_query<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut self.connection())
    }

    pub fn query<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_query(command).unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    pub fn run(&self, command: &str) {
        self.query(command)
    }

    /// How often the server has run a command.
    pub fn calls(&self, command: &str) -> u64 {
        let stats: String = self.query("INFO commandstats");
        let line = stats.split_once(&format!("cmdstat_{command}:calls="));
        line.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Starts a killed server again, empty, on the same port.
    pub fn revive(&mut self) {
        let started = Instant::now();
        loop {
            self.child = spawn(&self.directory);
            let Err(log) = self.await_ready() else { return };
            assert!(started.elapsed() < PATIENCE, "redis-server does not start again:\n{log}");
        }
    }

    /// Goes by the log, as an answer on the port could be another process's.
    fn await_ready(&mut self) -> Result<(), String> {
        let started = Instant::now();
        loop {
            let has_exited = self.child.try_wait().unwrap().is_some();
            let log = fs::read_to_string(self.directory.path().join("log")).unwrap();
            if has_exited {
                return Err(log);
            } else if log.contains("Ready to accept connections") {
                return Ok(());
            }
            assert!(started.elapsed() < PATIENCE, "redis-server does not get ready:\n{log}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn spawn(directory: &TempDir) -> Child {
    let log = fs::File::create(directory.path().join("log")).unwrap();
    let mut command = Command::new("redis-server");
    command.arg("redis.conf").current_dir(directory).stdin(Stdio::null()).stderr(log.try_clone().unwrap()).stdout(log);
    command.spawn().expect("redis-server 7.0 or later must be on the PATH")
}
