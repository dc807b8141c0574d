//! Two servers, numbered connections to both, and a record of where they differ.

use super::generator::WRAPPERS;
use super::normalize::{normalize, unwrapped};
use crate::wire::{Client, Frame, Process, encode};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

const COMMANDS_SHOWN: usize = 8;

pub fn redis() -> Process {
    let redis = Process::redis(&[]);
    let is_right = redis.client().ask("info server").contains("redis_version:7.4.");
    assert!(is_right, "our replies are those of Redis 7.4: run .ci/clients, and leave PLIMSOLL_REDIS unset");
    redis
}

pub fn seeds(default: u64) -> Range<u64> {
    0..std::env::var("PLIMSOLL_SEEDS").map_or(default, |count| count.parse().unwrap())
}

pub fn words(command: &str) -> Vec<String> {
    command.split_whitespace().map(str::to_owned).collect()
}

/// In every pair, ours is first.
struct Connection {
    clients: [Client; 2],
    ids: [String; 2],
    pushes: [Vec<Frame>; 2],
    /// The commands since `MULTI`.
    queued: Option<Vec<Vec<String>>>,
}

pub struct Rig {
    servers: [Process; 2],
    connections: Vec<Connection>,
    run: String,
    history: VecDeque<String>,
    /// The last command's name. Only the first difference under each is kept, so that one fault hides no other.
    subject: String,
    differences: BTreeMap<String, String>,
    /// Whether a reply has differed in this run, after which the servers may hold different data.
    pub has_diverged: bool,
    pub succeeded: BTreeSet<String>,
}

impl Rig {
    pub fn new() -> Self {
        Self {
            servers: [Process::plimsoll(&[]), redis()],
            connections: Vec::new(),
            run: String::new(),
            history: VecDeque::new(),
            subject: String::new(),
            differences: BTreeMap::new(),
            has_diverged: false,
            succeeded: BTreeSet::new(),
        }
    }

    /// Empties the servers, and opens a connection for each of `protocols`.
    pub fn begin(&mut self, run: &str, protocols: &[u64]) {
        let connect = |protocol| {
            let mut clients = self.servers.each_ref().map(Process::client);
            let ids = clients.each_mut().map(|client| {
                client.script(&format!("flushall => OK\n hello {protocol} => server ..."));
                client.ask("client id")
            });
            Connection { clients, ids, pushes: Default::default(), queued: None }
        };
        // A server may be slow to notice a closed socket, but after `RESET` it has no subscriptions to count.
        for client in self.connections.iter_mut().flat_map(|connection| &mut connection.clients) {
            client.send(encode(&["reset"]));
            client.drain();
        }
        self.connections = protocols.iter().map(connect).collect();
        (self.run, self.has_diverged) = (format!("{run}, protocols {protocols:?}"), false);
        self.history.clear();
    }

    /// Loads [`WRAPPERS`], and returns their digests.
    pub fn load_wrappers(&mut self) -> [String; 4] {
        WRAPPERS.map(|body| self.call(0, &["script", "load", body].map(String::from)).text())
    }

    /// The word `ID1` stands for the id of connection 1, and so on.
    pub fn send(&mut self, connection: usize, command: &[String]) {
        for side in 0..2 {
            let id = |word: &str| Some(&self.connections[word.strip_prefix("ID")?.parse::<usize>().ok()?].ids[side]);
            let bytes = encode(&command.iter().map(|word| id(word).unwrap_or(word)).collect::<Vec<_>>());
            self.connections[connection].clients[side].send(bytes);
        }
        // A transaction is shown whole.
        if self.connections.iter().all(|other| other.queued.is_none()) {
            self.history.drain(..self.history.len().saturating_sub(COMMANDS_SHOWN - 1));
        }
        self.history.push_back(format!("  connection {connection}: {:.400}", format!("{command:?}")));
        self.subject.clone_from(&unwrapped(command)[0]);
    }

    /// Both replies, as they came.
    pub fn exchange(&mut self, connection: usize, command: &[String]) -> [Frame; 2] {
        self.send(connection, command);
        let Connection { clients, pushes, .. } = &mut self.connections[connection];
        [0, 1].map(|side| clients[side].receive_past(&mut pushes[side]))
    }

    /// Compares the replies to a command, and returns Redis's.
    pub fn call(&mut self, connection: usize, command: &[String]) -> Frame {
        let mut replies = self.exchange(connection, command);
        for (side, reply) in replies.iter_mut().enumerate() {
            match (reply, &self.connections[connection].queued) {
                (Frame::List(_, items), Some(queued)) if command[0] == "exec" => {
                    queued.iter().zip(items).for_each(|(command, item)| normalize(command, item));
                }
                (reply, _) if command[0] == "client" => {
                    normalize(command, reply);
                    self.name_ids(side, reply);
                }
                (reply, _) => normalize(command, reply),
            }
        }
        let queued = &mut self.connections[connection].queued;
        let ended = match (&*command[0], &replies[1]) {
            ("exec" | "discard" | "reset", _) => queued.take(),
            ("multi", Frame::Line('+', _)) => queued.replace(Vec::new()),
            (_, Frame::Line('+', status)) if status == "QUEUED" => {
                queued.as_mut().unwrap().push(command.to_vec());
                None
            }
            (_, Frame::Line('-', _)) => None,
            _ => {
                self.succeeded.insert(self.subject.clone());
                None
            }
        };
        if let (Some(queued), [Frame::List(_, ours), Frame::List(_, theirs)]) = (ended, &replies)
            && let Some((command, (ours, theirs))) =
                queued.iter().zip(ours.iter().zip(theirs)).find(|(_, (a, b))| a != b)
        {
            self.subject.clone_from(&unwrapped(command)[0]);
            self.compare(&format!("the replies to the queued {command:?}"), [ours, theirs].map(|it| vec![it.clone()]));
        }
        self.has_diverged |= !self.compare("the replies", replies.clone().map(|reply| vec![reply]));
        let [_, theirs] = replies;
        theirs
    }

    /// Compares the replies to commands that semicolons or lines separate.
    pub fn call_each(&mut self, connection: usize, commands: &str) {
        for command in commands.split([';', '\n']).map(words).filter(|command| !command.is_empty()) {
            self.call(connection, &command);
        }
    }

    pub fn is_queueing(&self, connection: usize) -> bool {
        self.connections[connection].queued.is_some()
    }

    /// What a connection has been sent and has not yet looked at. It must not be queueing.
    pub fn drain(&mut self, connection: usize) -> [Vec<Frame>; 2] {
        let Connection { clients, pushes, .. } = &mut self.connections[connection];
        [0, 1].map(|side| [std::mem::take(&mut pushes[side]), clients[side].drain()].concat())
    }

    /// Says whether the two are the same.
    pub fn compare(&mut self, what: &str, [ours, theirs]: [Vec<Frame>; 2]) -> bool {
        if ours != theirs {
            let (run, history) = (&self.run, self.history.make_contiguous().join("\n"));
            let (ours, theirs) = (show(&ours), show(&theirs));
            let report =
                format!("{run}: {what} differ after\n{history}\n  ours:  {ours:.2000}\n  Redis: {theirs:.2000}");
            self.differences.entry(self.subject.clone()).or_insert(report);
        }
        ours == theirs
    }

    /// As `compare`, for a case from a list, which is reported whatever has been before.
    pub fn compare_case(&mut self, case: &str, replies: [Frame; 2]) {
        self.subject = case.to_owned();
        self.compare("the replies", replies.map(|reply| vec![reply]));
    }

    #[track_caller]
    pub fn assert_no_differences(&self) {
        let reports: Vec<_> = self.differences.values().map(String::as_str).collect();
        assert!(reports.is_empty(), "{} differences\n\n{}\n", reports.len(), reports.join("\n\n"));
    }

    fn name_ids(&self, side: usize, frame: &mut Frame) {
        match frame {
            Frame::List(_, items) => items.iter_mut().for_each(|item| self.name_ids(side, item)),
            Frame::Line(':', number) => {
                if let Some(index) = self.connections.iter().position(|connection| connection.ids[side] == *number) {
                    *number = format!("ID{index}");
                }
            }
            _ => {}
        }
    }
}

/// Nearly as on the wire: `*[$"a" :1]`.
fn show(frames: &[Frame]) -> String {
    let shown = frames.iter().map(|frame| match frame {
        Frame::Line(kind, text) => format!("{kind}{text}"),
        Frame::Bulk(kind, text) => format!("{kind}{text:?}"),
        Frame::List(kind, items) => format!("{kind}[{}]", show(items)),
    });
    shown.collect::<Vec<_>>().join(" ")
}
