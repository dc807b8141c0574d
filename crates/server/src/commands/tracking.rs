//! `CLIENT TRACKING` and its kin.

use crate::audience::Tracker;
use crate::error::{Error, Outcome, SYNTAX, shown};
use crate::number::integer;
use crate::resp::options::{Options, keyword};
use crate::resp::{Args, Reply};
use crate::session::Session;
use crate::session::TrackingMode::{self, Broadcast, OptIn, OptOut};
use std::collections::BTreeSet;

/// Each new prefix is compared with all the others.
const MOST_PREFIXES: usize = 1024;

fn cannot_switch(what: &str) -> Error {
    Error::new(format!(
        "ERR You can't switch {what} before disabling tracking for this client, and then re-enabling it with a different mode."
    ))
}

pub(super) fn tracking(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let (mut options, mut redirect, mut given) = (Options(&args[3..]), None, Vec::new());
    let [mut broadcasts, mut opts_in, mut opts_out, mut skips_own] = [false; 4];
    while let Some(word) = options.keyword() {
        match &*word {
            b"redirect" => {
                let id = options.value()?;
                if redirect.is_some() {
                    return Err(Error::fixed("ERR A client can only redirect to a single other client"));
                }
                let target = session.server.clients.with_id(integer(id)? as u64);
                redirect = Some(target.ok_or(Error::fixed("ERR The client ID you want redirect to does not exist"))?);
            }
            b"prefix" => given.push(options.value()?),
            b"bcast" => broadcasts = true,
            b"optin" => opts_in = true,
            b"optout" => opts_out = true,
            b"noloop" => skips_own = true,
            _ => return Err(SYNTAX),
        }
    }
    let tracking = match &*keyword(args[2]) {
        b"off" => None,
        b"on" if !broadcasts && !given.is_empty() => {
            return Err(Error::fixed("ERR PREFIX option requires BCAST mode to be enabled"));
        }
        b"on" => {
            let (old_mode, old) = session.tracking().unzip();
            let mode = next_mode(old_mode, [broadcasts, opts_in, opts_out])?;
            let mut prefixes = with_prefixes(old.map(|old| old.prefixes.clone()).unwrap_or_default(), &given)?;
            prefixes.extend((broadcasts && given.is_empty()).then(Vec::new));
            Some((mode, Tracker { client: session.client.clone(), redirect, skips_own, prefixes }))
        }
        _ => return Err(SYNTAX),
    };
    session.set_tracking(tracking);
    out.ok();
    Ok(())
}

fn next_mode(old: Option<TrackingMode>, [broadcasts, opts_in, opts_out]: [bool; 3]) -> Outcome<TrackingMode> {
    if old.is_some_and(|old| (old == Broadcast) != broadcasts) {
        return Err(cannot_switch("BCAST mode on/off"));
    }
    match (broadcasts, opts_in, opts_out, old) {
        (true, false, false, _) => Ok(Broadcast),
        (true, ..) => Err(Error::fixed("ERR OPTIN and OPTOUT are not compatible with BCAST")),
        (_, true, true, _) => Err(Error::fixed("ERR You can't specify both OPTIN mode and OPTOUT mode")),
        (_, true, _, Some(OptOut)) | (_, _, true, Some(OptIn)) => Err(cannot_switch("OPTIN/OPTOUT mode")),
        (_, true, ..) => Ok(OptIn),
        (_, _, true, _) => Ok(OptOut),
        _ => Ok(TrackingMode::Default),
    }
}

fn with_prefixes(mut prefixes: BTreeSet<Vec<u8>>, given: Args) -> Outcome<BTreeSet<Vec<u8>>> {
    if prefixes.len() + given.len() > MOST_PREFIXES {
        return Err(Error::new(format!("ERR A client can track at most {MOST_PREFIXES} prefixes")));
    }
    for (index, &prefix) in given.iter().enumerate() {
        let existing = prefixes.iter().map(|other| ("an existing", &other[..]));
        let mut others = existing.chain(given[index + 1..].iter().map(|&other| ("another provided", other)));
        if let Some((which, other)) = others.find(|(_, other)| other.starts_with(prefix) || prefix.starts_with(other)) {
            let (prefix, other) = (shown(prefix), shown(other));
            return Err(Error::new(format!(
                "ERR Prefix '{prefix}' overlaps with {which} prefix '{other}'. Prefixes for a single client must not overlap."
            )));
        }
    }
    prefixes.extend(given.iter().map(|prefix| prefix.to_vec()));
    Ok(prefixes)
}

pub(super) fn caching(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let (mode, _) = session.tracking().ok_or(Error::fixed(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
    ))?;
    let (answer, needed) = match (&*keyword(args[2]), mode) {
        (b"yes", OptIn) | (b"no", OptOut) => {
            session.has_opted = true;
            out.ok();
            return Ok(());
        }
        (b"yes", _) => ("YES", "OPTIN"),
        (b"no", _) => ("NO", "OPTOUT"),
        _ => return Err(SYNTAX),
    };
    Err(Error::new(format!("ERR CLIENT CACHING {answer} is only valid when tracking is enabled in {needed} mode.")))
}

pub(super) fn getredir(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    out.integer(session.tracking().map_or(-1, |(_, tracker)| tracker.redirect_id() as i64));
    Ok(())
}

pub(super) fn trackinginfo(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let (mode, tracker) = session.tracking().unzip();
    let flags = [
        ("off", mode.is_none()),
        ("on", mode.is_some()),
        ("bcast", mode == Some(Broadcast)),
        ("optin", mode == Some(OptIn)),
        ("caching-yes", mode == Some(OptIn) && session.has_opted),
        ("optout", mode == Some(OptOut)),
        ("caching-no", mode == Some(OptOut) && session.has_opted),
        ("noloop", tracker.is_some_and(|tracker| tracker.skips_own)),
        ("broken_redirect", tracker.is_some_and(Tracker::has_broken_redirect)),
    ];
    let raised: Vec<_> = flags.iter().filter(|(_, is_raised)| *is_raised).collect();
    let prefixes: Vec<_> = tracker.iter().flat_map(|tracker| tracker.prefixes.iter().cloned()).collect();
    out.map(3);
    out.bulk("flags");
    out.set(raised.len());
    raised.iter().for_each(|(flag, _)| out.bulk(flag));
    out.bulk("redirect");
    getredir(session, args, out)?;
    out.bulk("prefixes");
    out.bulks(&prefixes);
    Ok(())
}
