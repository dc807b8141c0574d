//! Prometheus's Redis exporter, as Debian builds it.

use crate::tap::{Tap, program};
use crate::wire::{Process, free_port, wait_until};
use plimsoll::Cache;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

/// Scrapes a server that has three keys and a limit of 64 MB.
fn check(server_port: u16) {
    let (tap, port, log) = (Tap::to(server_port), free_port(), tempfile::NamedTempFile::new().unwrap());
    let mut command = program("exporter/usr/bin/prometheus-redis-exporter");
    command.arg(format!("-redis.addr=redis://127.0.0.1:{}", tap.port));
    // It also takes settings from the environment.
    command.arg(format!("-web.listen-address=127.0.0.1:{port}")).env_clear().stderr(log.reopen().unwrap());
    let exporter = Process { child: command.spawn().unwrap(), port };
    let connect = || TcpStream::connect((Ipv4Addr::LOCALHOST, port));
    wait_until("the exporter listens", || connect().is_ok());
    for _ in 0..2 {
        let (mut stream, mut page) = (connect().unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        for metric in [
            "redis_up 1",
            "redis_exporter_last_scrape_error{err=\"\"} 0",
            "redis_db_keys{db=\"db0\"} 3",
            "redis_memory_max_bytes 6.7108864e+07",
            "redis_config_maxmemory 6.7108864e+07",
        ] {
            assert!(page.lines().any(|line| line == metric), "no {metric} in\n{page}");
        }
    }
    drop(exporter);
    let (log, errors) = (std::fs::read_to_string(log.path()).unwrap(), tap.errors());
    let is_clean = !log.is_empty() && log.lines().all(|line| line.contains("level=info"));
    assert!(is_clean && errors.is_empty(), "{log}\nerror replies: {errors:#?}");
}

#[test]
#[ignore = "needs .ci/clients"]
fn it_scrapes_the_server_without_an_error() {
    let server = Process::plimsoll(&["--maxmemory", "64mb"]);
    // The slow log gets entries for the exporter to read.
    server.client().script("config set slowlog-log-slower-than 0 => OK\n mset a 1 b 2 => OK\n setex c 1000 3 => OK");
    check(server.port);
}

#[test]
#[ignore = "needs .ci/clients"]
fn it_scrapes_an_admin_port_without_an_error() {
    let cache: Cache<u64, u64> = Cache::builder().max_memory(64 << 20).build().unwrap();
    (0..3).for_each(|key| cache.insert(key, key).unwrap());
    let admin = plimsoll_server::admin(&cache, "127.0.0.1:0").unwrap();
    check(admin.addresses()[0].port());
}
