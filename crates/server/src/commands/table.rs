//! Every command, with its arity, its keys and whether it is refused when memory is out.

use super::Effect::{Grows, Other, Reads, Writes};
use super::Handler::{Control, Data, Parent, Standalone};
use super::expiry::Scale;
use super::sets::Algebra;
use super::sorted_ranges::{By, zcount, zrange, zremrange};
use super::{
    Command, Effect, Handler, Keys, client, config, connection, describe, elements, expiry, hashes, info, keys, lists,
    memory, scan, sets, sorted_sets, strings, transaction,
};
use crate::value::End::{Back, Front};
use crate::value::{Blob, Hash, List, Nothing, Set, SortedSet};
use std::sync::LazyLock;

type Row = (&'static str, i8, Keys, Effect, Handler);

const NONE: Keys = Keys::None;
const ONE: Keys = Keys::Span(1, 1, 1);
const TWO: Keys = Keys::Span(1, 2, 1);
const MANY: Keys = Keys::Span(1, -1, 1);
const PAIRS: Keys = Keys::Span(1, -1, 2);
const SECOND: Keys = Keys::Span(2, 2, 1);
const ALL: Keys = Keys::All;

/// Named as Redis names its groups.
const GROUPS: [(&str, &[Row]); 9] = [
    ("string", STRINGS),
    ("generic", KEYS),
    ("hash", HASHES),
    ("set", SETS),
    ("list", LISTS),
    ("sorted-set", SORTED_SETS),
    ("transactions", TRANSACTIONS),
    ("connection", CONNECTION),
    ("server", SERVER),
];

static COMMANDS: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let rows = GROUPS.iter().flat_map(|(_, rows)| *rows).enumerate();
    rows.map(|(index, &(name, arity, keys, effect, handler))| Command { name, arity, keys, effect, handler, index })
        .collect()
});

pub(crate) fn all() -> std::slice::Iter<'static, Command> {
    COMMANDS.iter()
}

pub(super) fn group_of(command: &Command) -> &'static str {
    GROUPS.iter().find(|(_, rows)| rows.iter().any(|row| row.0 == command.name)).map_or("", |(group, _)| group)
}

const STRINGS: &[Row] = &[
    ("append", 3, ONE, Grows, Data(strings::append)),
    ("decr", 2, ONE, Grows, Data(|db, args, out| strings::incr(db, args[1], -1, out))),
    ("decrby", 3, ONE, Grows, Data(strings::decrby)),
    ("get", 2, ONE, Reads, Data(strings::get)),
    ("getdel", 2, ONE, Writes, Data(strings::getdel)),
    ("getex", -2, ONE, Writes, Data(strings::getex)),
    ("getrange", 4, ONE, Reads, Data(strings::getrange)),
    ("getset", 3, ONE, Grows, Data(strings::getset)),
    ("incr", 2, ONE, Grows, Data(|db, args, out| strings::incr(db, args[1], 1, out))),
    ("incrby", 3, ONE, Grows, Data(strings::incrby)),
    ("incrbyfloat", 3, ONE, Grows, Data(strings::incrbyfloat)),
    ("mget", -2, MANY, Reads, Data(strings::mget)),
    ("mset", -3, PAIRS, Grows, Data(strings::mset)),
    ("msetnx", -3, PAIRS, Grows, Data(strings::msetnx)),
    ("psetex", 4, ONE, Grows, Data(|db, args, out| strings::setex(db, args, out, "px"))),
    ("set", -3, ONE, Grows, Data(strings::set)),
    ("setex", 4, ONE, Grows, Data(|db, args, out| strings::setex(db, args, out, "ex"))),
    ("setnx", 3, ONE, Grows, Data(strings::setnx)),
    ("setrange", 4, ONE, Grows, Data(strings::setrange)),
    ("strlen", 2, ONE, Reads, Data(strings::strlen)),
    ("substr", 4, ONE, Reads, Data(strings::getrange)),
];

const KEYS: &[Row] = &[
    ("copy", -3, TWO, Grows, Data(keys::copy)),
    ("del", -2, MANY, Writes, Data(keys::del)),
    ("exists", -2, MANY, Reads, Data(keys::exists)),
    ("expire", -3, ONE, Writes, Data(|db, args, out| expiry::expire(db, args, out, Scale::Ex))),
    ("expireat", -3, ONE, Writes, Data(|db, args, out| expiry::expire(db, args, out, Scale::ExAt))),
    ("expiretime", 2, ONE, Reads, Data(|db, args, out| expiry::ttl(db, args, out, Scale::ExAt))),
    ("keys", 2, ALL, Reads, Data(keys::keys)),
    ("move", 3, ONE, Writes, Data(keys::move_key)),
    ("object", -2, NONE, Other, Parent),
    ("object|encoding", 3, SECOND, Reads, Data(memory::encoding)),
    ("object|freq", 3, SECOND, Reads, Data(|db, args, out| memory::access(db, args, out, true))),
    ("object|help", 2, NONE, Other, Control(describe::help)),
    ("object|idletime", 3, SECOND, Reads, Data(|db, args, out| memory::access(db, args, out, false))),
    ("persist", 2, ONE, Writes, Data(expiry::persist)),
    ("pexpire", -3, ONE, Writes, Data(|db, args, out| expiry::expire(db, args, out, Scale::Px))),
    ("pexpireat", -3, ONE, Writes, Data(|db, args, out| expiry::expire(db, args, out, Scale::PxAt))),
    ("pexpiretime", 2, ONE, Reads, Data(|db, args, out| expiry::ttl(db, args, out, Scale::PxAt))),
    ("pttl", 2, ONE, Reads, Data(|db, args, out| expiry::ttl(db, args, out, Scale::Px))),
    ("randomkey", 1, ALL, Reads, Data(keys::randomkey)),
    ("rename", 3, TWO, Writes, Data(|db, args, out| keys::rename(db, args, out, true))),
    ("renamenx", 3, TWO, Writes, Data(|db, args, out| keys::rename(db, args, out, false))),
    ("scan", -2, ALL, Reads, Data(scan::scan)),
    ("touch", -2, MANY, Reads, Data(keys::touch)),
    ("ttl", 2, ONE, Reads, Data(|db, args, out| expiry::ttl(db, args, out, Scale::Ex))),
    ("type", 2, ONE, Reads, Data(keys::type_of)),
    ("unlink", -2, MANY, Writes, Data(|db, args, out| keys::count_keys(db, args, out, |key| db.remove(key)))),
];

const HASHES: &[Row] = &[
    ("hdel", -3, ONE, Writes, Data(|db, args, out| elements::change_each(db, args, out, Hash::remove))),
    ("hexists", 3, ONE, Reads, Data(hashes::hexists)),
    ("hget", 3, ONE, Reads, Data(hashes::hget)),
    ("hgetall", 2, ONE, Reads, Data(hashes::hgetall)),
    ("hincrby", 4, ONE, Grows, Data(hashes::hincrby)),
    ("hincrbyfloat", 4, ONE, Grows, Data(hashes::hincrbyfloat)),
    ("hkeys", 2, ONE, Reads, Data(|db, args, out| hashes::column(db, args, out, 0))),
    ("hlen", 2, ONE, Reads, Data(elements::len::<Hash>)),
    ("hmget", -3, ONE, Reads, Data(hashes::hmget)),
    ("hmset", -4, ONE, Grows, Data(|db, args, out| hashes::set_fields(db, args).map(|_| out.ok()))),
    ("hrandfield", -2, ONE, Reads, Data(hashes::hrandfield)),
    ("hscan", -3, ONE, Reads, Data(scan::scan_members::<Blob>)),
    ("hset", -4, ONE, Grows, Data(|db, args, out| hashes::set_fields(db, args).map(|added| out.integer(added)))),
    ("hsetnx", 4, ONE, Grows, Data(hashes::hsetnx)),
    ("hstrlen", 3, ONE, Reads, Data(hashes::hstrlen)),
    ("hvals", 2, ONE, Reads, Data(|db, args, out| hashes::column(db, args, out, 1))),
];

const SETS: &[Row] = &[
    ("sadd", -3, ONE, Grows, Data(sets::sadd)),
    ("scard", 2, ONE, Reads, Data(elements::len::<Set>)),
    ("sdiff", -2, MANY, Reads, Data(|db, args, out| sets::reply_combined(db, args, out, Algebra::Difference))),
    ("sdiffstore", -3, MANY, Grows, Data(|db, args, out| sets::store_combined(db, args, out, Algebra::Difference))),
    ("sinter", -2, MANY, Reads, Data(|db, args, out| sets::reply_combined(db, args, out, Algebra::Intersection))),
    ("sintercard", -3, Keys::Counted, Reads, Data(sets::sintercard)),
    ("sinterstore", -3, MANY, Grows, Data(|db, args, out| sets::store_combined(db, args, out, Algebra::Intersection))),
    ("sismember", 3, ONE, Reads, Data(sets::sismember)),
    ("smembers", 2, ONE, Reads, Data(sets::smembers)),
    ("smismember", -3, ONE, Reads, Data(sets::smismember)),
    ("smove", 4, TWO, Writes, Data(sets::smove)),
    ("spop", -2, ONE, Writes, Data(sets::spop)),
    ("srandmember", -2, ONE, Reads, Data(sets::srandmember)),
    ("srem", -3, ONE, Writes, Data(|db, args, out| elements::change_each(db, args, out, Set::remove))),
    ("sscan", -3, ONE, Reads, Data(scan::scan_members::<Nothing>)),
    ("sunion", -2, MANY, Reads, Data(|db, args, out| sets::reply_combined(db, args, out, Algebra::Union))),
    ("sunionstore", -3, MANY, Grows, Data(|db, args, out| sets::store_combined(db, args, out, Algebra::Union))),
];

const LISTS: &[Row] = &[
    ("lindex", 3, ONE, Reads, Data(lists::lindex)),
    ("linsert", 5, ONE, Grows, Data(lists::linsert)),
    ("llen", 2, ONE, Reads, Data(elements::len::<List>)),
    ("lmove", 5, TWO, Grows, Data(lists::lmove)),
    ("lpop", -2, ONE, Writes, Data(|db, args, out| lists::pop(db, args, out, Front))),
    ("lpos", -3, ONE, Reads, Data(lists::lpos)),
    ("lpush", -3, ONE, Grows, Data(|db, args, out| lists::push(db, args, out, Front, true))),
    ("lpushx", -3, ONE, Grows, Data(|db, args, out| lists::push(db, args, out, Front, false))),
    ("lrange", 4, ONE, Reads, Data(lists::lrange)),
    ("lrem", 4, ONE, Writes, Data(lists::lrem)),
    ("lset", 4, ONE, Grows, Data(lists::lset)),
    ("ltrim", 4, ONE, Writes, Data(lists::ltrim)),
    ("rpop", -2, ONE, Writes, Data(|db, args, out| lists::pop(db, args, out, Back))),
    ("rpoplpush", 3, TWO, Grows, Data(lists::rpoplpush)),
    ("rpush", -3, ONE, Grows, Data(|db, args, out| lists::push(db, args, out, Back, true))),
    ("rpushx", -3, ONE, Grows, Data(|db, args, out| lists::push(db, args, out, Back, false))),
];

const SORTED_SETS: &[Row] = &[
    ("zadd", -4, ONE, Grows, Data(|db, args, out| sorted_sets::zadd(db, args, out, false))),
    ("zcard", 2, ONE, Reads, Data(elements::len::<SortedSet>)),
    ("zcount", 4, ONE, Reads, Data(|db, args, out| zcount(db, args, out, By::Score))),
    ("zincrby", 4, ONE, Grows, Data(|db, args, out| sorted_sets::zadd(db, args, out, true))),
    ("zlexcount", 4, ONE, Reads, Data(|db, args, out| zcount(db, args, out, By::Lex))),
    ("zmscore", -3, ONE, Reads, Data(sorted_sets::zmscore)),
    ("zpopmax", -2, ONE, Writes, Data(|db, args, out| sorted_sets::zpop(db, args, out, Back))),
    ("zpopmin", -2, ONE, Writes, Data(|db, args, out| sorted_sets::zpop(db, args, out, Front))),
    ("zrandmember", -2, ONE, Reads, Data(sorted_sets::zrandmember)),
    ("zrange", -4, ONE, Reads, Data(|db, args, out| zrange(db, args, out, None))),
    ("zrangebylex", -4, ONE, Reads, Data(|db, args, out| zrange(db, args, out, Some((By::Lex, false))))),
    ("zrangebyscore", -4, ONE, Reads, Data(|db, args, out| zrange(db, args, out, Some((By::Score, false))))),
    ("zrank", 3, ONE, Reads, Data(|db, args, out| sorted_sets::zrank(db, args, out, Front))),
    ("zrem", -3, ONE, Writes, Data(|db, args, out| elements::change_each(db, args, out, SortedSet::remove))),
    ("zremrangebylex", 4, ONE, Writes, Data(|db, args, out| zremrange(db, args, out, By::Lex))),
    ("zremrangebyrank", 4, ONE, Writes, Data(|db, args, out| zremrange(db, args, out, By::Rank))),
    ("zremrangebyscore", 4, ONE, Writes, Data(|db, args, out| zremrange(db, args, out, By::Score))),
    ("zrevrange", -4, ONE, Reads, Data(|db, args, out| zrange(db, args, out, Some((By::Rank, true))))),
    ("zrevrangebylex", -4, ONE, Reads, Data(|db, args, out| zrange(db, args, out, Some((By::Lex, true))))),
    ("zrevrangebyscore", -4, ONE, Reads, Data(|db, args, out| zrange(db, args, out, Some((By::Score, true))))),
    ("zrevrank", 3, ONE, Reads, Data(|db, args, out| sorted_sets::zrank(db, args, out, Back))),
    ("zscan", -3, ONE, Reads, Data(scan::zscan)),
    ("zscore", 3, ONE, Reads, Data(sorted_sets::zscore)),
];

const TRANSACTIONS: &[Row] = &[
    ("discard", 1, NONE, Other, Standalone(transaction::discard)),
    ("exec", 1, NONE, Other, Standalone(transaction::exec)),
    ("multi", 1, NONE, Other, Standalone(transaction::multi)),
    ("unwatch", 1, NONE, Other, Standalone(transaction::unwatch)),
    ("watch", -2, MANY, Other, Standalone(transaction::watch)),
];

const CONNECTION: &[Row] = &[
    ("auth", -2, NONE, Other, Control(connection::auth)),
    ("client", -2, NONE, Other, Parent),
    ("client|getname", 2, NONE, Other, Control(client::getname)),
    ("client|help", 2, NONE, Other, Control(describe::help)),
    ("client|id", 2, NONE, Other, Control(client::id)),
    ("client|info", 2, NONE, Other, Control(client::info)),
    ("client|kill", -3, NONE, Other, Control(client::kill)),
    ("client|list", -2, NONE, Other, Control(client::list)),
    ("client|no-evict", 3, NONE, Other, Control(client::no_evict)),
    ("client|setinfo", 4, NONE, Other, Control(client::setinfo)),
    (
        "client|setname",
        3,
        NONE,
        Other,
        Control(|session, args, out| client::set_name(session, args[2]).map(|()| out.ok())),
    ),
    ("echo", 2, NONE, Other, Control(connection::ping)),
    ("hello", -1, NONE, Other, Control(connection::hello)),
    ("ping", -1, NONE, Other, Control(connection::ping)),
    ("quit", -1, NONE, Other, Control(connection::quit)),
    ("readonly", 1, NONE, Other, Control(connection::ok)),
    ("reset", 1, NONE, Other, Control(connection::reset)),
    ("select", 2, NONE, Other, Control(connection::select)),
];

const SERVER: &[Row] = &[
    ("command", -1, NONE, Other, Control(describe::info)),
    ("command|count", 2, NONE, Other, Control(describe::count)),
    ("command|docs", -2, NONE, Other, Control(describe::docs)),
    ("command|getkeys", -3, NONE, Other, Control(describe::getkeys)),
    ("command|help", 2, NONE, Other, Control(describe::help)),
    ("command|info", -2, NONE, Other, Control(describe::info)),
    ("command|list", -2, NONE, Other, Control(describe::list)),
    ("config", -2, NONE, Other, Parent),
    ("config|get", -3, NONE, Other, Control(config::get)),
    ("config|help", 2, NONE, Other, Control(describe::help)),
    ("config|resetstat", 2, NONE, Other, Control(config::resetstat)),
    ("config|rewrite", 2, NONE, Other, Control(config::rewrite)),
    ("config|set", -4, NONE, Other, Control(config::set)),
    ("dbsize", 1, ALL, Reads, Control(keys::dbsize)),
    ("flushall", -1, ALL, Writes, Control(|session, args, out| keys::flush(session, args, out, true))),
    ("flushdb", -1, ALL, Writes, Control(|session, args, out| keys::flush(session, args, out, false))),
    ("function", -2, NONE, Other, Parent),
    ("function|flush", -2, NONE, Writes, Standalone(connection::function_flush)),
    ("function|help", 2, NONE, Other, Control(describe::help)),
    ("info", -1, NONE, Other, Control(info::info)),
    ("memory", -2, NONE, Other, Parent),
    ("memory|doctor", 2, NONE, Other, Control(memory::doctor)),
    ("memory|help", 2, NONE, Other, Control(describe::help)),
    ("memory|malloc-stats", 2, NONE, Other, Control(memory::malloc_stats)),
    ("memory|purge", 2, NONE, Other, Control(memory::purge)),
    ("memory|stats", 2, NONE, Other, Control(memory::stats)),
    ("memory|usage", -3, SECOND, Reads, Data(memory::usage)),
    ("shutdown", -1, NONE, Other, Standalone(connection::shutdown)),
    ("time", 1, NONE, Other, Control(connection::time)),
];
