//! The commands on keys, and what their replies mean.

use super::{Access, Remote, Reply, malformed};
use crate::error::Error;
use crate::lease::Stamp;
use redis::{Pipeline, Value};
use std::time::Duration;
use tokio::time::Instant;

/// What `PTTL` answers for a key with no TTL, and for no key.
const NO_TTL: i64 = -1;
const NO_KEY: i64 = -2;

pub(crate) struct Read {
    pub(crate) bytes: Option<Vec<u8>>,
    /// Present if the answer may be kept.
    pub(crate) stamp: Option<Stamp>,
}

impl Remote {
    pub(crate) async fn get(&self, key: &[u8], max_age: Duration, deadline: Instant) -> Result<Read, Error> {
        let mut commands = redis::pipe();
        commands.cmd("GET").arg(key);
        if self.context.settings.tracking.covers(key) {
            // No transaction is needed: a write between the two invalidates the key.
            commands.cmd("PTTL").arg(key);
        }
        let Reply { values, stamp } = self.send(key, &commands, Access::Read, deadline).await?;
        let mut values = values.into_iter();
        let bytes = match values.next() {
            Some(Value::BulkString(bytes)) => Some(bytes),
            Some(Value::Nil) => None,
            _ => return Err(malformed("GET").about(key)),
        };
        let lifetime = match (&bytes, values.next()) {
            (Some(_), Some(Value::Int(NO_TTL))) | (None, Some(Value::Int(NO_KEY))) => Some(max_age),
            (Some(_), Some(Value::Int(millis @ 0..))) => Some(max_age.min(Duration::from_millis(millis as u64))),
            _ => None,
        };
        Ok(Read { bytes, stamp: stamp.zip(lifetime).map(|(stamp, lifetime)| stamp.lasting(lifetime)) })
    }

    pub(crate) async fn set(
        &self,
        key: &[u8],
        bytes: &[u8],
        ttl: Option<Duration>,
        deadline: Instant,
    ) -> Result<(), Error> {
        self.write(key, &set_command(key, bytes, ttl), deadline).await.map(drop)
    }

    /// Says whether the value was stored.
    pub(crate) async fn set_if_absent(
        &self,
        key: &[u8],
        bytes: &[u8],
        ttl: Option<Duration>,
        deadline: Instant,
    ) -> Result<bool, Error> {
        self.write(key, set_command(key, bytes, ttl).arg("NX"), deadline).await
    }

    pub(crate) async fn remove(&self, key: &[u8], deadline: Instant) -> Result<bool, Error> {
        self.write(key, redis::pipe().cmd("UNLINK").arg(key), deadline).await
    }

    /// Says whether the command changed the key.
    async fn write(&self, key: &[u8], command: &Pipeline, deadline: Instant) -> Result<bool, Error> {
        match self.send(key, command, Access::Write, deadline).await?.values[..] {
            [Value::Okay | Value::Int(1)] => Ok(true),
            [Value::Nil | Value::Int(0)] => Ok(false),
            _ => Err(malformed("a write").about(key)),
        }
    }
}

fn set_command(key: &[u8], bytes: &[u8], ttl: Option<Duration>) -> Pipeline {
    let mut command = redis::pipe();
    command.cmd("SET").arg(key).arg(bytes);
    if let Some(ttl) = ttl {
        // Redis refuses a deadline past `i64::MAX` milliseconds; half of that is 146 million years.
        command.arg("PX").arg(ttl.as_nanos().div_ceil(1_000_000).min(i64::MAX as u128 / 2) as u64);
    }
    command
}
