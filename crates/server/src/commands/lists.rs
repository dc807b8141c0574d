//! List commands.

use crate::error::{Error, NO_SUCH_KEY, Outcome, SYNTAX, shown};
use crate::keyspace::Db;
use crate::number::{count, integer, parse_count, signed_count, span};
use crate::resp::options::{Options, keyword};
use crate::resp::{Args, Reply};
use crate::value::{Blob, End, List};

fn push_event(end: End) -> &'static str {
    if end == End::Front { "lpush" } else { "rpush" }
}

fn pop_event(end: End) -> &'static str {
    if end == End::Front { "lpop" } else { "rpop" }
}

pub(super) fn push(db: Db, args: Args, out: &mut Reply, end: End, may_create: bool) -> Outcome {
    db.edit(args[1], push_event(end), |list: &mut List| {
        if may_create || list.len() != 0 {
            args[2..].iter().for_each(|item| list.push(end, item));
        }
        out.integer(list.len());
        Ok(true)
    })
}

pub(super) fn pop(db: Db, args: Args, out: &mut Reply, end: End) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity(&shown(&keyword(args[0]))));
    }
    let wanted = args.get(2).map(|text| count(text)).transpose()?;
    db.edit(args[1], pop_event(end), |list: &mut List| {
        let taken = wanted.unwrap_or(1).min(list.len());
        match wanted {
            None => out.bulk_or_null(list.peek(end)),
            Some(_) if list.len() == 0 => out.null_array(),
            Some(_) => {
                out.array(taken);
                list.from(end).take(taken).for_each(|item| out.bulk(item));
            }
        }
        list.discard(end, taken);
        Ok(taken != 0)
    })
}

pub(super) fn lrange(db: Db, args: Args, out: &mut Reply) -> Outcome {
    let (start, stop) = (integer(args[2])?, integer(args[3])?);
    db.view(args[1], |list: &List| {
        let range = span(start, stop, list.len());
        out.array(range.len());
        list.range(range).for_each(|item| out.bulk(item));
    })
}

/// `None` if the index is outside the list.
fn position(list: &List, index: &[u8]) -> Outcome<Option<usize>> {
    let index = integer(index)?;
    Ok(span(index, index, list.len()).next())
}

pub(super) fn lindex(db: Db, args: Args, out: &mut Reply) -> Outcome {
    db.view(args[1], |list: &List| {
        let index = if list.len() == 0 { None } else { position(list, args[2])? };
        out.bulk_or_null(index.and_then(|index| list.get(index)));
        Ok(())
    })?
}

pub(super) fn lset(db: Db, args: Args, out: &mut Reply) -> Outcome {
    db.edit(args[1], "lset", |list: &mut List| {
        if list.len() == 0 {
            return Err(NO_SUCH_KEY);
        }
        list.set(position(list, args[2])?.ok_or(Error::fixed("ERR index out of range"))?, args[3]);
        out.ok();
        Ok(true)
    })
}

pub(super) fn ltrim(db: Db, args: Args, out: &mut Reply) -> Outcome {
    let (start, stop) = (integer(args[2])?, integer(args[3])?);
    out.ok();
    db.edit(args[1], "ltrim", |list: &mut List| {
        let kept = span(start, stop, list.len());
        list.discard(End::Back, list.len() - kept.end);
        list.discard(End::Front, kept.start);
        Ok(true)
    })
}

/// A negative count starts from the back.
fn direction(count: i64) -> (End, usize) {
    (if count < 0 { End::Back } else { End::Front }, count.unsigned_abs() as usize)
}

fn zero_is_all(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

pub(super) fn lrem(db: Db, args: Args, out: &mut Reply) -> Outcome {
    let (end, most) = direction(integer(args[2])?);
    db.edit(args[1], "lrem", |list: &mut List| {
        let removed = list.remove(end, args[3], zero_is_all(most));
        out.integer(removed);
        Ok(removed != 0)
    })
}

pub(super) fn linsert(db: Db, args: Args, out: &mut Reply) -> Outcome {
    let offset = [&b"before"[..], b"after"].iter().position(|side| side.eq_ignore_ascii_case(args[2])).ok_or(SYNTAX)?;
    db.edit(args[1], "linsert", |list: &mut List| {
        let pivot = list.from(End::Front).position(|item| item == args[3]);
        if let Some(pivot) = pivot {
            list.insert(pivot + offset, args[4]);
        }
        out.integer(if pivot.is_none() && list.len() != 0 { -1 } else { list.len() as i64 });
        Ok(pivot.is_some())
    })
}

pub(super) fn lpos(db: Db, args: Args, out: &mut Reply) -> Outcome {
    const ZERO_RANK: Error = Error::fixed(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
         or use negative to start from the end of the list",
    );
    let (mut options, mut rank, mut wanted, mut reach) = (Options(&args[3..]), 1, None, 0);
    while let Some(word) = options.keyword() {
        match (&*word, options.value()?) {
            (b"rank", text) => rank = Some(signed_count(text)?).filter(|&rank| rank != 0).ok_or(ZERO_RANK)?,
            (b"count", text) => wanted = Some(parse_count(text).ok_or(Error::fixed("ERR COUNT can't be negative"))?),
            (b"maxlen", text) => reach = parse_count(text).ok_or(Error::fixed("ERR MAXLEN can't be negative"))?,
            _ => return Err(SYNTAX),
        }
    }
    let (end, rank) = direction(rank);
    db.view(args[1], |list: &List| {
        let copies = list.from(end).take(zero_is_all(reach)).enumerate().filter(|(_, item)| *item == args[2]);
        let mut positions =
            copies.skip(rank - 1).map(|(at, _)| if end == End::Front { at } else { list.len() - 1 - at });
        let Some(wanted) = wanted else { return out.integer_or_null(positions.next()) };
        let positions: Vec<_> = positions.take(zero_is_all(wanted)).collect();
        out.array(positions.len());
        positions.into_iter().for_each(|position| out.integer(position));
    })
}

pub(super) fn lmove(db: Db, args: Args, out: &mut Reply) -> Outcome {
    let end = |word| match &*keyword(word) {
        b"left" => Ok(End::Front),
        b"right" => Ok(End::Back),
        _ => Err(SYNTAX),
    };
    let (from, to) = (end(args[3])?, end(args[4])?);
    let item = db.peek(args[1], |value| value.with(|list: &List| list.peek(from).map(Blob::from))).transpose()?;
    out.bulk_or_null(item.as_ref().and_then(Option::as_ref));
    let Some(item) = item.flatten() else { return Ok(()) };
    // The push comes first, as only it can be refused.
    db.edit(args[2], push_event(to), |list: &mut List| {
        list.push(to, &item);
        Ok(true)
    })?;
    Db { incoming: 0, ..db }.edit(args[1], pop_event(from), |list: &mut List| {
        list.discard(from, list.len().min(1));
        Ok(true)
    })
}

pub(super) fn rpoplpush(db: Db, args: Args, out: &mut Reply) -> Outcome {
    lmove(db, &[args[0], args[1], args[2], b"right", b"left"], out)
}
