//! What Redis's commands do to keys.
//!
//! A capture has no replies, so the size of a hash, list or set is unknown. It is taken as that of
//! its largest single write.

use super::MAX_MILLIS;
use super::monitor::Command;
use crate::trace::{Action, Condition, Expiry, Millis, Recorder, Size};
use anyhow::Result;

const READ: Action<'static> = Action::Read { size: Size::Unchanged, ttl: None };

/// A counter is held as a 64-bit integer.
const COUNTER_BYTES: u64 = 8;

/// Says whether the command was replayed. Those that touch no key are not, nor are unknown ones,
/// nor those with arguments that Redis would have refused.
pub(super) fn record(command: &Command, recorder: &mut Recorder) -> Result<bool> {
    match &command.name[..] {
        b"flushall" => recorder.flush(None)?,
        b"flushdb" => recorder.flush(Some(command.database))?,
        _ => {
            let Some(actions) = actions(command) else { return Ok(false) };
            actions.into_iter().try_for_each(|(key, action)| recorder.record(command.database, key, action))?;
        }
    }
    Ok(true)
}

fn actions(command: &Command) -> Option<Vec<(&[u8], Action<'_>)>> {
    let (name, arguments, now) = (str::from_utf8(&command.name).ok()?, &command.arguments, command.time);
    let (key, rest) = arguments.split_first()?;
    let each_key = |action| Some(arguments.iter().map(|key| (&key[..], action)).collect());
    let each_pair = |condition| {
        let (pairs, odd) = arguments.as_chunks();
        odd.is_empty()
            .then(|| pairs.iter().map(|[key, value]| (&key[..], set(value, Expiry::Never, condition))).collect())
    };
    let modify = |size| Action::Write { size, expiry: Expiry::Keep, condition: Condition::Always };
    let expire = |unit, amount, options: &[Vec<u8>]| {
        Some(Action::Expire { ttl: Some(ttl(unit, amount, now)?), condition: expire_condition(options)? })
    };
    let persist = Action::Expire { ttl: None, condition: Condition::Always };

    let actions = match (name, rest) {
        ("mget" | "touch" | "sinter" | "sunion" | "sdiff" | "pfcount", _) => return each_key(READ),
        ("del" | "unlink", _) => return each_key(Action::Delete),
        ("mset", _) => return each_pair(Condition::Always),
        ("msetnx", _) => return each_pair(Condition::IfAbsent),
        ("getdel", []) => vec![READ, Action::Delete],
        ("getset", [value]) => vec![READ, set(value, Expiry::Never, Condition::Always)],
        ("getex", []) => vec![READ],
        ("getex", [option]) if option.eq_ignore_ascii_case(b"persist") => vec![READ, persist],
        ("getex", [unit, amount]) => vec![READ, expire(&unit.to_ascii_lowercase(), amount, &[])?],
        ("set", [value, options @ ..]) => set_with_options(value, options, now)?,
        ("setnx", [value]) => vec![set(value, Expiry::Never, Condition::IfAbsent)],
        ("setex", [amount, value]) => vec![set(value, set_expiry(b"ex", amount, now)?, Condition::Always)],
        ("psetex", [amount, value]) => vec![set(value, set_expiry(b"px", amount, now)?, Condition::Always)],
        ("append", [value]) => vec![modify(Size::Plus(value.len() as u64))],
        ("setrange", [offset, value]) => {
            vec![modify(Size::AtLeast(integer::<u64>(offset)?.checked_add(value.len() as u64)?))]
        }
        ("setbit", [offset, _]) => vec![modify(Size::AtLeast(integer::<u64>(offset)? / 8 + 1))],
        ("incr" | "decr" | "incrby" | "decrby" | "incrbyfloat", _) => vec![modify(Size::Exactly(COUNTER_BYTES))],
        ("expire", [amount, options @ ..]) => vec![expire(b"ex", amount, options)?],
        ("pexpire", [amount, options @ ..]) => vec![expire(b"px", amount, options)?],
        ("expireat", [amount, options @ ..]) => vec![expire(b"exat", amount, options)?],
        ("pexpireat", [amount, options @ ..]) => vec![expire(b"pxat", amount, options)?],
        ("persist", []) => vec![persist],
        ("rename", [to]) => vec![Action::Rename { to }],
        (
            "get" | "getrange" | "strlen" | "getbit" | "bitcount" | "hget" | "hmget" | "hgetall" | "hkeys" | "hvals"
            | "hlen" | "hexists" | "hscan" | "lrange" | "lindex" | "llen" | "smembers" | "sismember" | "smismember"
            | "scard" | "srandmember" | "sscan" | "zrange" | "zrevrange" | "zrangebyscore" | "zrevrangebyscore"
            | "zscore" | "zmscore" | "zrank" | "zrevrank" | "zcard" | "zcount" | "zscan" | "xrange" | "xrevrange"
            | "xlen",
            _,
        ) => vec![READ],
        (
            "hset" | "hmset" | "hsetnx" | "hincrby" | "hincrbyfloat" | "lpush" | "rpush" | "lset" | "sadd" | "zadd"
            | "zincrby" | "pfadd" | "xadd",
            [_, ..],
        ) => vec![modify(Size::AtLeast(rest.iter().map(|argument| argument.len() as u64).sum()))],
        _ => return None,
    };
    Some(actions.into_iter().map(|action| (&key[..], action)).collect())
}

fn set(value: &[u8], expiry: Expiry, condition: Condition) -> Action<'static> {
    Action::Write { size: Size::Exactly(value.len() as u64), expiry, condition }
}

fn set_with_options(value: &[u8], options: &[Vec<u8>], now: Millis) -> Option<Vec<Action<'static>>> {
    let (mut actions, mut expiry, mut condition) = (Vec::new(), Expiry::Never, Condition::Always);
    let mut options = options.iter();
    while let Some(option) = options.next() {
        match &option.to_ascii_lowercase()[..] {
            b"nx" => condition = Condition::IfAbsent,
            b"xx" => condition = Condition::IfPresent,
            b"get" => actions = vec![READ],
            b"keepttl" => expiry = Expiry::Keep,
            unit => expiry = set_expiry(unit, options.next()?, now)?,
        }
    }
    actions.push(set(value, expiry, condition));
    Some(actions)
}

/// Unlike `EXPIRE`, a write is refused unless its time is positive.
fn set_expiry(unit: &[u8], amount: &[u8], now: Millis) -> Option<Expiry> {
    ttl(unit, amount, now).filter(|_| integer::<i64>(amount) > Some(0)).map(Expiry::In)
}

fn expire_condition(options: &[Vec<u8>]) -> Option<Condition> {
    let Some(option) = options.last() else { return Some(Condition::Always) };
    match &option.to_ascii_lowercase()[..] {
        b"nx" => Some(Condition::IfAbsent),
        b"xx" => Some(Condition::IfPresent),
        b"gt" => Some(Condition::IfLater),
        b"lt" => Some(Condition::IfSooner),
        _ => None,
    }
}

/// `unit` is one of `SET`'s options. A deadline in the past gives zero.
fn ttl(unit: &[u8], amount: &[u8], now: Millis) -> Option<Millis> {
    let amount = integer::<i64>(amount)?.max(0).cast_unsigned();
    let ttl = match unit {
        b"ex" => amount.saturating_mul(1000),
        b"px" => amount,
        b"exat" => amount.saturating_mul(1000).saturating_sub(now),
        b"pxat" => amount.saturating_sub(now),
        _ => return None,
    };
    Some(ttl.min(MAX_MILLIS))
}

fn integer<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
