//! Commands on the connection itself, and on the server's life.

use super::client::set_name;
use super::options::{Options, keyword, optional};
use crate::error::{Error, Outcome, SYNTAX, shown};
use crate::number::{integer, parse_integer};
use crate::resp::{Args, Reply};
use crate::session::Session;
use std::time::UNIX_EPOCH;

/// The version of Redis whose commands these are. Clients read it to choose what to send.
pub(super) const REDIS_VERSION: &str = "7.0.0";

pub(super) fn ok(_: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    out.ok();
    Ok(())
}

pub(super) fn ping(_: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    match args {
        [_] => out.status("PONG"),
        [_, message] => out.bulk(message),
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}

pub(super) fn time(_: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    out.bulks(&[now.as_secs().to_string(), now.subsec_micros().to_string()]);
    Ok(())
}

pub(super) fn select(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    session.db = session.database().other(integer(args[1])?)?.index;
    ok(session, args, out)
}

pub(super) fn quit(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    session.is_closing = true;
    ok(session, args, out)
}

pub(super) fn reset(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    session.transaction.clear(&session.server.keyspace);
    (session.db, session.has_authenticated, out.is_resp3) = (0, !session.limits.has_password(), false);
    let mut details = session.client.details.lock();
    (details.name, details.is_spared) = (String::new(), false);
    out.status("RESET");
    Ok(())
}

fn authenticate(session: &mut Session, user: &[u8], guess: &[u8]) -> Outcome {
    if user != b"default" || !session.limits.accepts_password(guess) {
        return Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."));
    }
    session.has_authenticated = true;
    Ok(())
}

pub(super) fn auth(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    match args {
        [_, _] if !session.limits.has_password() => Err(Error::fixed(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        [_, guess] => authenticate(session, b"default", guess),
        [_, user, guess] => authenticate(session, user, guess),
        _ => Err(SYNTAX),
    }
    .map(|()| out.ok())
}

pub(super) fn hello(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let version = match args.get(1).map(|text| parse_integer(text)) {
        None => 2 + i64::from(out.is_resp3),
        Some(Some(version @ (2 | 3))) => version,
        Some(Some(_)) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
        Some(None) => return Err(Error::fixed("ERR Protocol version is not an integer or out of range")),
    };
    let (mut options, mut credentials, mut name) = (Options(args.get(2..).unwrap_or_default()), None, None);
    while let Ok(option) = options.value() {
        match (&*keyword(option), options.0.len()) {
            (b"auth", 2..) => credentials = Some((options.value()?, options.value()?)),
            (b"setname", 1..) => name = Some(options.value()?),
            _ => return Err(Error::new(format!("ERR Syntax error in HELLO option '{}'", shown(option)))),
        }
    }
    credentials.map(|(user, guess)| authenticate(session, user, guess)).transpose()?;
    if !session.is_authenticated() {
        return Err(Error::fixed(
            "NOAUTH HELLO needs an authenticated connection, or the option AUTH <user> <password>",
        ));
    }
    name.map(|name| set_name(session, name)).transpose()?;
    out.is_resp3 = version == 3;
    out.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|text| out.bulk(text));
    out.integer(version);
    out.bulk("id");
    out.integer(session.client.id);
    ["mode", "standalone", "role", "master", "modules"].iter().for_each(|text| out.bulk(text));
    out.array(0);
    Ok(())
}

pub(super) fn shutdown(session: &mut Session, args: Args, _: &mut Reply) -> Outcome {
    let words: Vec<_> = args[1..].iter().map(|word| keyword(word)).collect();
    let has = |word: &str| words.iter().any(|given| **given == *word.as_bytes());
    if !words.iter().all(|word| matches!(&**word, b"nosave" | b"save" | b"now" | b"force" | b"abort")) {
        return Err(SYNTAX);
    }
    if has("abort") {
        return Err(Error::fixed("ERR No shutdown in progress."));
    }
    if has("save") && !has("force") {
        return Err(Error::fixed("ERR This server persists nothing, so it cannot SAVE. Use SHUTDOWN NOSAVE."));
    }
    session.is_closing = true;
    session.server.stop.notify_one();
    Ok(())
}

pub(super) fn function_flush(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    match optional(&args[2..])?.map(keyword).as_deref() {
        None | Some(b"sync" | b"async") => ok(session, args, out),
        Some(_) => Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")),
    }
}
