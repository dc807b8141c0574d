//! Other people's programs, and the errors that they are sent. A library may meet one and fall back in silence.

use crate::wire::{Frame, installed, wait_until};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

/// A program from `.ci/clients`.
pub fn program(path: &str) -> Command {
    let path = installed(path);
    assert!(path.exists(), "{} is missing: run .ci/clients", path.display());
    Command::new(path)
}

/// A proxy that keeps the server's replies.
pub struct Tap {
    pub port: u16,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    open: usize,
    /// All that was sent on each connection that has ended.
    replies: Vec<Vec<u8>>,
}

impl Tap {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let tap = Self { port: listener.local_addr().unwrap().port(), record: Arc::default() };
        let record = tap.record.clone();
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let (server, record) =
                    (TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).unwrap(), record.clone());
                record.lock().unwrap().open += 1;
                thread::spawn(move || {
                    let replies = relay(&client, &server);
                    let mut record = record.lock().unwrap();
                    record.replies.push(replies);
                    record.open -= 1;
                });
            }
        });
        tap
    }

    /// Waits for the clients to leave.
    pub fn errors(self) -> Vec<String> {
        wait_until("the clients have left", || self.record.lock().unwrap().open == 0);
        let mut errors = Vec::new();
        for mut bytes in self.record.lock().unwrap().replies.iter().map(Vec::as_slice) {
            while !bytes.is_empty() {
                match Frame::read(&mut bytes) {
                    Ok(frame) => collect_errors(frame, &mut errors),
                    Err(error) => errors.push(format!("a reply was cut short: {error}")),
                }
            }
        }
        errors
    }
}

/// Returns what the server sent.
fn relay(mut client: &TcpStream, mut server: &TcpStream) -> Vec<u8> {
    [client, server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
    thread::scope(|scope| {
        scope.spawn(move || {
            _ = io::copy(&mut client, &mut server);
            _ = server.shutdown(Shutdown::Write);
        });
        let (mut replies, mut buffer) = (Vec::new(), [0; 4096]);
        while let Ok(len @ 1..) = server.read(&mut buffer) {
            replies.extend(&buffer[..len]);
            // A client need not stay for its last replies.
            _ = client.write_all(&buffer[..len]);
        }
        _ = client.shutdown(Shutdown::Both);
        replies
    })
}

fn collect_errors(frame: Frame, errors: &mut Vec<String>) {
    match frame {
        Frame::Line('-', message) => errors.push(message),
        Frame::List(_, items) => items.into_iter().for_each(|item| collect_errors(item, errors)),
        _ => {}
    }
}
