//! One tracking connection, from its handshake to its loss. It never reconnects.

use super::topology::{SLOTS, SlotSet, settled_slots};
use super::{Context, Endpoint, first_refusal, malformed, refused};
use crate::clock;
use crate::error::Error;
use crate::lease::Lease;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, Pipeline, PushInfo, PushKind, Value};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

/// Which changes the server reports.
#[derive(Debug)]
pub(crate) enum Tracking {
    PerKey,
    Broadcast(Vec<Vec<u8>>),
}

impl Tracking {
    pub(crate) fn broadcast(prefixes: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut prefixes: Vec<_> = prefixes.into_iter().map(|prefix| prefix.as_ref().to_vec()).collect();
        // Redis refuses prefixes that overlap.
        prefixes.sort();
        prefixes.dedup_by(|longer, shorter| longer.starts_with(shorter));
        Self::Broadcast(prefixes)
    }

    pub(super) fn covers(&self, key: &[u8]) -> bool {
        match self {
            Self::PerKey => true,
            Self::Broadcast(prefixes) => prefixes.iter().any(|prefix| key.starts_with(prefix)),
        }
    }

    fn command(&self) -> Pipeline {
        // No NOLOOP: a write of ours that timed out may still be applied, and must be reported.
        let mut command = redis::pipe();
        command.cmd("CLIENT").arg("TRACKING").arg("ON");
        if let Self::Broadcast(prefixes) = self {
            command.arg("BCAST");
            for prefix in prefixes {
                command.arg("PREFIX").arg(&prefix[..]);
            }
        }
        command
    }
}

/// What a server says of itself in a heartbeat.
#[derive(PartialEq)]
pub(super) enum Standing {
    Single { role: String },
    Member { settled: SlotSet },
}

/// The part of a link that the connection's own task holds too.
#[derive(Clone)]
struct Listener {
    context: Arc<Context>,
    lease: Arc<Lease>,
    closed: CancellationToken,
}

impl Listener {
    /// The `redis` crate calls this as it reads the socket, before it delivers any later reply.
    fn on_push(&self, push: &PushInfo) {
        let copies = &self.context.copies;
        match (&push.kind, &push.data[..]) {
            (PushKind::Disconnection, _) => self.close(),
            (PushKind::Invalidate, [Value::Array(keys)]) => {
                for key in keys {
                    if let Value::BulkString(key) = key {
                        copies.invalidate(key);
                        copies.counters().invalidations.increment();
                    }
                }
            }
            // A null in place of the keys stands for all of them.
            (PushKind::Invalidate, _) => {
                self.lease.disown_all();
                copies.flush();
                copies.counters().invalidations.increment();
            }
            _ => {}
        }
    }

    fn close(&self) {
        self.lease.revoke();
        self.closed.cancel();
    }
}

pub(super) struct Link {
    connection: MultiplexedConnection,
    endpoint: Endpoint,
    listener: Listener,
}

impl Link {
    /// A link on which tracking is on and the first heartbeat is answered.
    pub(super) async fn open(endpoint: &Endpoint, context: &Arc<Context>) -> Result<(Self, Standing), Error> {
        let settings = &context.settings;
        let lease = Arc::new(Lease::new(if settings.is_cluster { SLOTS } else { 1 }));
        let listener = Listener { context: context.clone(), lease, closed: CancellationToken::new() };
        let for_pushes = listener.clone();
        let config = AsyncConnectionConfig::new().set_push_sender(move |push| {
            for_pushes.on_push(&push);
            Ok::<(), Infallible>(())
        });
        let handshake = async {
            let link = Self { connection: endpoint.dial(config).await?, endpoint: endpoint.clone(), listener };
            link.check_mode().await?;
            link.query(&settings.tracking.command()).await?;
            let standing = link.beat().await?;
            Ok((link, standing))
        };
        let too_slow = |_| endpoint.unreachable(format_args!("no connection within {:?}", settings.timeout));
        timeout(settings.timeout, handshake).await.map_err(too_slow)?
    }

    pub(super) fn lease(&self) -> &Arc<Lease> {
        &self.listener.lease
    }

    pub(super) fn is_open(&self) -> bool {
        !self.listener.closed.is_cancelled()
    }

    /// Ends the lease, and fails the requests that are on their way.
    pub(super) fn close(&self) {
        self.listener.close();
    }

    /// The replies, refusals among them. An error means that the link is lost.
    pub(super) async fn send(&self, commands: &Pipeline) -> Result<Vec<Value>, Error> {
        let mut connection = self.connection.clone();
        let replies = connection.send_packed_commands(commands, 0, commands.len());
        // A reply that has come wins over the closing.
        tokio::select! {
            biased;
            replies = replies => replies.inspect_err(|_| self.close()).map_err(|error| self.endpoint.unreachable(error)),
            () = self.listener.closed.cancelled() => Err(self.endpoint.unreachable("the connection was lost")),
        }
    }

    /// Sends the first of `commands` to a node that is importing its key's slot.
    pub(super) async fn send_asking(&self, commands: &Pipeline) -> Result<Vec<Value>, Error> {
        // The crate writes a pipeline in one piece, so no other request can take the permission.
        let mut asking = redis::pipe();
        asking.cmd("ASKING");
        for command in commands.cmd_iter().take(1) {
            asking.add_command(command.clone());
        }
        let mut replies = self.send(&asking).await?;
        if replies.first() == Some(&Value::Okay) {
            replies.remove(0);
        }
        Ok(replies)
    }

    /// The replies, if none is a refusal.
    pub(super) async fn query(&self, commands: &Pipeline) -> Result<Vec<Value>, Error> {
        let replies = self.send(commands).await?;
        first_refusal(&replies).map(|refusal| refused(&self.endpoint, refusal)).map_or(Ok(replies), Err)
    }

    /// Keeps the lease renewed. It returns when the link is lost, silent, or in another role.
    pub(super) async fn keep_alive(&self, mut standing: Standing) {
        let context = &self.listener.context;
        let interval = context.settings.heartbeat_interval;
        let mut due = Instant::now() + interval;
        while self.listener.closed.run_until_cancelled(sleep_until(due)).await.is_some() {
            due = Instant::now() + interval;
            let Ok(Ok(latest)) = timeout(context.settings.heartbeat_deadline - interval, self.beat()).await else {
                return;
            };
            if latest != standing {
                if matches!(latest, Standing::Single { .. }) {
                    return;
                }
                context.map_doubted.notify_one();
                context.copies.clone().sweep();
                standing = latest;
            }
        }
    }

    async fn beat(&self) -> Result<Standing, Error> {
        let settings = &self.listener.context.settings;
        let sent = clock::now();
        if !settings.is_cluster {
            let role = self.hello("role").await?;
            self.lease().renew(sent, settings.heartbeat_deadline);
            return Ok(Standing::Single { role });
        }
        let replies = self.query(redis::pipe().cmd("CLUSTER").arg("INFO").cmd("CLUSTER").arg("NODES")).await?;
        let (info, nodes): (String, String) =
            FromRedisValue::from_redis_value(Value::Array(replies)).map_err(|_| malformed("CLUSTER NODES"))?;
        // A key that is created on a slot's new node is not reported by the old one, so copies last
        // only in slots that are this node's and are staying. Taking every other slot each time
        // also catches one that came and went between two heartbeats.
        let settled = settled_slots(&nodes).ok_or_else(|| malformed("CLUSTER NODES"))?;
        (0..SLOTS).filter(|&slot| !settled.contains(slot)).for_each(|slot| self.lease().disown(slot));
        // A node that is cut off from the majority may have been replaced without knowing it.
        if info.lines().any(|line| line == "cluster_state:ok") {
            self.lease().renew(sent, settings.heartbeat_deadline);
        }
        Ok(Standing::Member { settled })
    }

    async fn check_mode(&self) -> Result<(), Error> {
        let advice = match (self.hello("mode").await?.as_str(), self.listener.context.settings.is_cluster) {
            ("cluster", false) => "is a cluster node: use `NearCache::cluster_builder`",
            ("standalone", true) => "is not a cluster node: use `NearCache::builder`",
            ("sentinel", _) => "is a sentinel: give the URL of the primary",
            _ => return Ok(()),
        };
        Err(Error::config(format!("{} {advice}", self.endpoint)))
    }

    /// A field of the reply to `HELLO`, which unlike `ROLE` and `INFO` no ACL can forbid.
    async fn hello(&self, field: &str) -> Result<String, Error> {
        let reply = self.query(redis::pipe().cmd("HELLO").arg(3)).await?.pop().unwrap_or_default();
        let value = HashMap::<String, Value>::from_redis_value(reply).ok().and_then(|mut fields| fields.remove(field));
        value.and_then(|value| String::from_redis_value(value).ok()).ok_or_else(|| malformed("HELLO"))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // Dropping the connection aborts its task, which then reports no disconnection.
        self.close();
    }
}
