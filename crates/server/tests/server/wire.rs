//! A small client that shows replies exactly as they were sent, and servers in other processes.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

/// A reply, with the byte that gave its type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frame {
    Line(char, String),
    Bulk(char, String),
    List(char, Vec<Frame>),
}

impl Frame {
    /// The content alone, with spaces between the items of a list.
    pub fn text(&self) -> String {
        match self {
            Self::Line('$' | '*' | '_', _) => "nil".to_owned(),
            Self::Line(_, text) | Self::Bulk(_, text) => text.clone(),
            Self::List(_, items) => items.iter().map(Self::text).collect::<Vec<_>>().join(" "),
        }
    }
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn try_receive(&mut self) -> io::Result<Frame> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        let [kind, text @ .., b'\r', b'\n'] = &line[..] else { return Err(io::ErrorKind::UnexpectedEof.into()) };
        let (kind, text) = (char::from(*kind), String::from_utf8_lossy(text).into_owned());
        Ok(match (kind, text.parse::<usize>()) {
            ('$' | '=', Ok(len)) => {
                let mut bytes = vec![0; len + 2];
                self.0.read_exact(&mut bytes)?;
                Frame::Bulk(kind, String::from_utf8_lossy(&bytes[..len]).into_owned())
            }
            ('*' | '~' | '%', Ok(len)) => {
                let items = (0..if kind == '%' { len * 2 } else { len }).map(|_| self.try_receive());
                Frame::List(kind, items.collect::<io::Result<_>>()?)
            }
            _ => Frame::Line(kind, text),
        })
    }

    pub fn receive(&mut self) -> Frame {
        self.try_receive().unwrap()
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Frame {
        self.send(encode(words));
        self.receive()
    }

    /// Sends a command whose words are separated by spaces.
    pub fn ask(&mut self, command: &str) -> String {
        self.call(&command.split(' ').collect::<Vec<_>>()).text()
    }

    /// Sends commands in pipelines, and checks that none fails.
    pub fn load(&mut self, commands: impl IntoIterator<Item = String>) {
        let commands: Vec<_> = commands.into_iter().map(|line| encode(&line.split(' ').collect::<Vec<_>>())).collect();
        for batch in commands.chunks(1000) {
            self.send(batch.concat());
            for reply in batch.iter().map(|_| self.receive()) {
                assert!(!matches!(reply, Frame::Line('-', _)), "{reply:?}");
            }
        }
    }

    /// The whole numbers of one `INFO`.
    pub fn figures(&mut self) -> HashMap<String, u64> {
        let info = self.ask("info");
        let fields = info.lines().filter_map(|line| line.split_once(':'));
        fields.filter_map(|(name, value)| Some((name.to_owned(), value.parse().ok()?))).collect()
    }

    pub fn figure(&mut self, name: &str) -> u64 {
        self.figures()[name]
    }
}

pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A server that is killed when this is dropped.
pub struct Process {
    pub child: Child,
    pub port: u16,
}

impl Process {
    pub fn plimsoll(args: &[&str]) -> Self {
        Self::plimsoll_at(env!("CARGO_BIN_EXE_plimsoll-server"), args)
    }

    pub fn plimsoll_at(program: &str, args: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(args).args(["--port", "0"]).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Self { child: command.spawn().unwrap(), port: 0 };
        let ready = BufReader::new(process.child.stdout.as_mut().unwrap()).lines().next().expect("it starts").unwrap();
        process.port = ready.rsplit(':').next().unwrap().parse().unwrap();
        process
    }

    pub fn redis(args: &[&str]) -> Self {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).args(args);
        let process = Self { child: command.stdout(Stdio::null()).spawn().expect("redis-server is installed"), port };
        wait_until("redis-server listens", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        process
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
