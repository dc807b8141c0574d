//! What clients' buffers take, and that the data never pay for it.

use crate::Local;
use crate::wire::{Client, Process, encode, wait_until};
use std::io::Write;

const MIB: u64 = 1 << 20;

fn allocated(client: &mut Client) -> u64 {
    client.script("memory purge => OK");
    let figures = client.figures();
    figures["allocator_allocated"] - figures["allocator_thread_caches"]
}

fn wait_for_unsent_replies(observer: &mut Client, clients: usize) {
    wait_until("replies are held", || {
        observer.ask("client list").lines().filter(|it| !it.contains("omem=0")).count() == clients
    });
}

#[test]
fn an_idle_connection_keeps_no_buffer() {
    let process = Process::plimsoll(&[]);
    let (mut observer, value) = (process.client(), "v".repeat(100_000));
    let before = allocated(&mut observer);
    let mut clients: Vec<_> = (0..400).map(|_| process.client()).collect();
    for client in &mut clients {
        assert!(client.call(&["echo", &value]).text() == value);
        client.send("*2\r\n$3\r\nget");
    }
    wait_until("they have let go", || allocated(&mut observer) < before + 400 * 4096 + MIB);
    assert!(observer.figure("mem_clients_normal") < 400 * 4096);
}

#[test]
fn a_request_that_cannot_be_served_is_refused_at_its_length_and_skipped() {
    for (limit, reason) in [("--maxmemory", "empty server."), ("--maxmemory-clients", "left for clients.")] {
        let process = Process::plimsoll(&[limit, "8mb"]);
        let (mut observer, mut client, part) = (process.client(), process.client(), vec![b'x'; 20_000_000]);
        let before = allocated(&mut observer);
        client.script("multi => OK");
        client.send("*5\r\n$3\r\nset\r\n$1\r\nk\r\n$40000000\r\n");
        assert!(client.receive().text().ends_with(reason));
        client.send(&part);
        assert!(allocated(&mut observer) < before + MIB);
        client.send([&part[..], b"\r\n$2\r\nex\r\n$1\r\n9\r\n"].concat());
        client.script("exec => EXECABORT...\n dbsize => 0");
    }
}

#[test]
fn a_long_string_is_sent_without_a_copy_and_as_it_was() {
    let process = Process::plimsoll(&[]);
    let (mut observer, mut slow) = (process.client(), process.client());
    observer.script("setrange k 9999999 x => 10000000");
    let before = allocated(&mut observer);
    slow.send(format!("multi\r\nmget{}\r\ngetrange k 1 -1\r\nexec\r\n", " k".repeat(9)));
    wait_for_unsent_replies(&mut observer, 1);
    assert!(allocated(&mut observer) < before + MIB && observer.figure("mem_clients_normal") < MIB);

    observer.script("setrange k 9999999 y => 10000000");
    wait_until("the old string is the client's", || {
        (9 * MIB..12 * MIB).contains(&observer.figure("mem_clients_normal"))
    });
    let replies = slow.mail();
    assert!(replies[3].split(' ').all(|string| string.len() >= 9_999_999 && string.ends_with('x')));
    wait_until("it is freed", || allocated(&mut observer) < before + MIB);
}

#[test]
fn a_transaction_that_reads_and_changes_a_long_string_keeps_no_old_versions() {
    let process = Process::plimsoll(&[]);
    let (mut observer, mut slow) = (process.client(), process.client());
    observer.script("setrange k 1999999 x => 2000000");
    let before = allocated(&mut observer);
    // The start fills the socket.
    slow.send(format!(
        "multi\r\nmget{}\r\n{}exec\r\n",
        " k".repeat(10),
        "getrange k 0 19999\r\nappend k x\r\n".repeat(100)
    ));
    wait_for_unsent_replies(&mut observer, 1);
    assert!(allocated(&mut observer) < before + 50 * MIB);
}

#[test]
fn a_pipeline_that_is_written_whole_completes_or_is_told_why_not() {
    let value = "v".repeat(10_000);
    let pipeline = [encode(&["set", "k", &value]), encode(&["get", "k"])].concat().repeat(12_000);
    for (limit, is_enough) in [("1gb", true), ("4mb", false)] {
        let local = Local::start(&format!("--client-query-buffer-limit {limit}"));
        let mut client = local.client();
        client.0.get_ref().set_write_timeout(client.0.get_ref().read_timeout().unwrap()).unwrap();
        client.send(&pipeline);
        let replies = [&*value, "OK"].into_iter().cycle().skip(1).take(24_000);
        let oddity =
            replies.map(|expected| (client.receive().text(), expected)).find(|(reply, expected)| reply != expected);
        match oddity {
            None => assert!(is_enough),
            Some((reply, _)) => {
                assert!(
                    !is_enough && reply.starts_with("ERR Protocol error: 4194304 bytes of requests wait"),
                    "{reply}"
                );
                assert!(client.is_closed());
            }
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn under_a_limit_on_the_process_clients_are_evicted_and_keys_are_not() {
    for limit in ["--maxmemory-process", "--maxmemory-resident"] {
        let process = Process::plimsoll(&[limit, "64mb", "--maxmemory-policy", "allkeys-lru"]);
        let mut observer = process.client();
        observer.load((0..8000).map(|key| format!("setrange {key} 10000 x")));
        observer.script("memory purge => OK");
        // Room for the fragmentation and thread caches that clients cause, which count, but not for their buffers.
        observer.load((7600..8000).map(|key| format!("del {key}")));
        wait_until("the room for clients is known", || observer.figure("mem_clients_limit") < 7 * MIB);
        let keys = observer.ask("dbsize");
        let half = [&b"*3\r\n$3\r\nset\r\n$1\r\nk\r\n$2000000\r\n"[..], &vec![b'x'; 1_900_000]].concat();
        let _hogs = [(); 40].map(|()| {
            let mut hog = process.client();
            _ = hog.0.get_mut().write_all(&half);
            hog
        });
        wait_until("few are left", || observer.figure("evicted_clients") >= 36);
        assert!(observer.figure("mem_clients_normal") > 2 * MIB);
        observer.script(&format!("memory purge => OK\n dbsize => {keys}"));
    }
}
