//! Seeded random commands, made from templates.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// `a|b` is a choice, `x?` is optional, `x+` repeats, and a comma joins words. Capitals stand for
/// random values: see [`Generator::word`]. Every TTL is far off or already past, so time plays no part.
/// A `BITFIELD` always has a write that succeeds: otherwise Redis can create the key and tell nobody.
pub const DATA: &str = "
    set STR VALUE nx|xx? get? ex,TTL|px,MILLIS|exat,AT|pxat,AT_MILLIS|keepttl? ; set STR INT ; set STR FLOAT
    set STR VALUE nx|xx|get|keepttl|persist|ex,TTL|px,MILLIS+ ; setnx|getset|append STR VALUE
    setex STR TTL VALUE ; psetex STR MILLIS VALUE ; get|getdel|strlen|incr|decr STR ; mget KEY+ ; mset|msetnx STR,VALUE+
    getex STR ex,TTL|px,MILLIS|exat,AT|pxat,AT_MILLIS|persist|keepttl? ; incrby|decrby STR INT ; incrbyfloat STR FLOAT
    getrange|substr STR INDEX INDEX ; setrange STR INDEX|5000|536870912 VALUE
    del|unlink KEY ; exists|touch KEY+ ; type|persist|ttl|expiretime KEY ; rename|renamenx KEY KEY ; move KEY DB
    copy KEY KEY db,DB? replace? ; keys PATTERN ; dbsize ; scan 0 count 1000 match,PATTERN? type,set|type,STRING?
    expire KEY TTL nx|xx? ; pexpire KEY MILLIS ; expireat KEY AT nx|xx|gt|lt|zz? gt|lt? ; pexpireat KEY AT_MILLIS gt|lt?
    pttl|pexpiretime KEY ; select 0|0|0|0|0|0|DB
    hset|hmset HASH MEMBER,VALUE+ ; hset HASH MEMBER INT ; hsetnx HASH MEMBER VALUE ; hget|hexists|hstrlen HASH MEMBER
    hdel|hmget HASH MEMBER+ ; hgetall|hkeys|hvals|hlen HASH ; hincrby HASH MEMBER INT ; hincrbyfloat HASH MEMBER FLOAT
    hscan HASH 0 count 9000 match,PATTERN? novalues? ; hrandfield HASH 0|9000 withvalues? ; hset HASH MEMBER,VALUE++
    sadd SET MEMBER+ ; sadd SET MEMBER++ ; srem|smismember SET MEMBER+ ; sismember SET MEMBER ; scard|smembers SET
    sinter|sunion|sdiff SET+ ; sinterstore|sunionstore|sdiffstore SET SET+ ; sintercard 1|2|2|3|0 SET SET limit,INDEX?
    smove SET SET MEMBER ; sscan SET 0 count 9000 match,PATTERN? ; srandmember SET 0|9000 ; spop SET 0|9000|-1
    lpush|rpush|lpushx|rpushx LIST MEMBER+ ; lpush|rpush LIST MEMBER++ ; lpop|rpop LIST INDEX? ; llen LIST
    lrange LIST INDEX INDEX ; lrange LIST 0 -1 ; ltrim LIST INDEX -2|INDEX ; lindex LIST INDEX ; lset|lrem LIST INDEX MEMBER
    linsert LIST before|after|at MEMBER MEMBER ; lpos LIST MEMBER rank,INDEX? count,INDEX? maxlen,INDEX?
    lmove LIST LIST left|right left|right|up ; rpoplpush LIST LIST
    zadd ZSET nx|xx? gt|lt? ch? SCORE,MEMBER+ ; zadd ZSET nx|xx|gt|lt? incr SCORE MEMBER ; zadd ZSET FLOAT,MEMBER++
    zincrby ZSET SCORE MEMBER ; zrem|zmscore ZSET MEMBER+ ; zscore ZSET MEMBER ; zcard ZSET
    zrank|zrevrank ZSET MEMBER withscore|withscore|withscores? ; sscan|zscan SET|ZSET 0 novalues
    zcount|zremrangebyscore ZSET BOUND BOUND ; zremrangebyrank ZSET INDEX INDEX ; zpopmin|zpopmax ZSET INDEX?
    zrange ZSET INDEX INDEX rev? withscores? ; zrevrange ZSET INDEX INDEX withscores? limit,INDEX,-1|limit,0,1?
    zrange ZSET BOUND BOUND byscore rev? limit,INDEX,INDEX? withscores? ; zscan ZSET 0 count 9000 match,PATTERN?
    zrangebyscore|zrevrangebyscore ZSET BOUND BOUND withscores? limit,INDEX,INDEX? ; zrandmember ZSET 0|9000 withscores?
    zadd lex 0,MEMBER+ ; zlexcount|zremrangebylex lex LEX LEX ; zrange lex LEX LEX bylex rev? limit,INDEX,INDEX?
    zrangebylex|zrevrangebylex lex LEX LEX limit,INDEX,INDEX? withscores?
    setbit BITS OFFSET BIT ; getbit BITS OFFSET ; get|del BITS ; bitop and|or|xor|not|nand BITS BITS+
    bitcount BITS INDEX,INDEX|INDEX,INDEX|INDEX? byte|bit|nibble? ; bitpos BITS BIT INDEX? INDEX? byte|bit?
    bitfield BITS get,FIELD,PLACE|set,FIELD,PLACE,WIDE|incrby,FIELD,PLACE,WIDE|overflow,wrap|overflow,sat+ get?
    bitfield BITS incrby u1 0 0 overflow OVERFLOW set|incrby FIELD PLACE WIDE
    bitfield_ro BITS get,FIELD,PLACE+ set,u8,0,1?
    bitfield|bitfield_ro BITS ; bitcount BITS INDEX OFFSET bit ; bitpos BITS BIT OFFSET INDEX|OFFSET bit
    multi ; exec ; exec ; exec ; discard ; watch KEY+ ; unwatch ; ping VALUE? ; echo VALUE ; nosuch VALUE+ ; function flush
    get|set|hset|zadd|lpop|mset|expire|object|config|getex|spop|zpopmin KEY? nosuch? nosuch? nosuch?
";

/// Each runs the command in its arguments, whatever keys were declared.
pub const WRAPPERS: [&str; 4] = [
    "return redis.call(unpack(ARGV))",
    "return redis.pcall(unpack(ARGV))",
    "redis.setresp(3) return redis.call(unpack(ARGV))",
    "redis.setresp(3) return redis.pcall(unpack(ARGV))",
];

pub struct Generator(StdRng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    /// A command from one of `templates`, which semicolons or lines separate.
    pub fn command(&mut self, templates: &str) -> Vec<String> {
        let templates: Vec<_> = templates.split([';', '\n']).filter(|template| !template.trim().is_empty()).collect();
        loop {
            let template = templates.choose(&mut self.0).unwrap();
            let command = self.fill(template);
            // Only this spelling of `SPOP` is random.
            if command.len() != 2 || command[0] != "spop" {
                return command;
            }
        }
    }

    /// A script that runs a command from [`DATA`]. `digests` are those of [`WRAPPERS`].
    pub fn script(&mut self, digests: &[String]) -> Vec<String> {
        let command = self.command(DATA);
        let (name, wrapper) =
            (self.pick("eval eval eval evalsha evalsha eval_ro evalsha_ro"), self.below(WRAPPERS.len()));
        let body = if name.contains("sha") { &digests[wrapper] } else { WRAPPERS[wrapper] };
        let keys = &command[1..command.len().min(1 + self.below(3))];
        [&[name, body.to_owned(), keys.len().to_string()], keys, &command].concat()
    }

    fn pick(&mut self, choices: &str) -> String {
        (*choices.split(' ').collect::<Vec<_>>().choose(&mut self.0).unwrap()).to_owned()
    }

    fn word(&mut self, token: &str) -> String {
        let is_odd = self.0.random_ratio(1, 12);
        match token {
            "KEY" => {
                let kind = self.pick("STR HASH SET LIST ZSET");
                format!("{}{}", kind.to_lowercase(), self.pick("1 2 :a-key-too-long-to-be-inline"))
            }
            "STR" | "BITS" | "HASH" | "SET" | "LIST" | "ZSET" if is_odd => self.word("KEY"),
            "STR" | "BITS" | "HASH" | "SET" | "LIST" | "ZSET" => token.to_lowercase() + &self.pick("1 2"),
            "VALUE" => self.pick("a hello  7 x\r\ny").repeat(if is_odd { 40 } else { 1 }).replace("77", "7z"),
            "MEMBER" if self.0.random_ratio(1, 100) => "long".repeat(20),
            "MEMBER" => {
                let most = *[4, 4, 300].choose(&mut self.0).unwrap();
                format!("m{}", self.0.random_range(0..most))
            }
            "INT" if is_odd => self.pick("x 1.5 +1 007 -0"),
            "INT" => self.0.random_range(-50..50).to_string(),
            "FLOAT" => (f64::from(self.0.random_range(-40..40)) / 4.0).to_string(),
            "SCORE" if is_odd => self.pick("inf -inf +inf nan x 1e2"),
            "SCORE" => self.word("FLOAT"),
            "BOUND" => self.pick("  (") + &self.word("SCORE"),
            "LEX" if self.0.random_ratio(1, 3) => self.pick("- + - + x"),
            "LEX" => self.pick("( [") + &self.word("MEMBER"),
            "INDEX" if is_odd => self.pick("x 150 -150 1000 -1000"),
            "INDEX" => self.0.random_range(-5..6).to_string(),
            "BIT" if is_odd => self.pick("2 -1 x"),
            "BIT" => self.pick("0 1"),
            "OFFSET" if is_odd => self.pick("x -1 4294967296 3000"),
            "OFFSET" => self.below(200).to_string(),
            "PLACE" if self.0.random_ratio(1, 3) => format!("#{}", self.0.random_range(-1..8)),
            "PLACE" => self.word("OFFSET"),
            "FIELD" if is_odd => self.pick("u64 i65 i0 x8 u"),
            "FIELD" => self.pick("u1 i1 u4 i5 u8 i8 i16 u31 i32 u63 i64"),
            "WIDE" if self.0.random_ratio(1, 3) => {
                self.pick("255 -129 4294967296 4000000000000000000 -4000000000000000000")
            }
            "WIDE" => self.word("INT"),
            "OVERFLOW" => self.pick("wrap sat fail SAT FAIL x"),
            "CHANNEL" => self.pick("news news:1 news:2 other"),
            "CHANNELS" => self.pick("* news* news:? n[a-e]ws other"),
            "PREFIX" => self.pick("s str set hash1 l z "),
            "DB" => self.pick("0 1 1 16 -1"),
            "TTL" | "MILLIS" | "AT" | "AT_MILLIS" if is_odd => self.pick("0 -5 x"),
            "TTL" => self.pick("1000000 2000000 9223372036854775807"),
            "MILLIS" => self.pick("1000000000 2000000000"),
            "AT" => self.pick("9000000000 9100000000"),
            "AT_MILLIS" => self.pick("9000000000000 9100000000400"),
            "PATTERN" => self.pick(r"* *1 ?[1-2] [^h]* m*[23] s\et* m[3-1 *s*t*"),
            literal => literal.to_owned(),
        }
    }

    fn fill(&mut self, template: &str) -> Vec<String> {
        let mut words = Vec::new();
        for token in template.split_whitespace() {
            let choices: Vec<_> = token.trim_end_matches(['?', '+']).split('|').collect();
            let repeats = match &token[token.trim_end_matches(['?', '+']).len()..] {
                "?" => 0..=1,
                "+" => 1..=3,
                "++" => 1..=400,
                _ => 1..=1,
            };
            for _ in 0..self.0.random_range(repeats) {
                words.extend(choices.choose(&mut self.0).unwrap().split(',').map(|part| self.word(part)));
            }
        }
        words
    }
}
