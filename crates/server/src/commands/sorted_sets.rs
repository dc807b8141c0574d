//! Sorted-set commands on single members.

use super::elements::{ask_each, draw};
use crate::error::{Error, Outcome, SYNTAX, shown};
use crate::keyspace::Db;
use crate::number::{count, float};
use crate::resp::options::{has_flag, keyword, optional};
use crate::resp::{Args, Reply};
use crate::value::{End, Scored, SortedSet};

pub(super) fn write_element((score, member): Scored, with_score: bool, out: &mut Reply) {
    if with_score {
        out.pair();
    }
    out.bulk(member);
    if with_score {
        out.double(score);
    }
}

pub(super) fn zadd(db: Db, args: Args, out: &mut Reply, mut increments: bool) -> Outcome {
    let [mut nx, mut xx, mut gt, mut lt, mut counts_changes] = [false; 5];
    let mut rest = &args[2..];
    while let [word, others @ ..] = rest {
        *match &*keyword(word) {
            b"nx" => &mut nx,
            b"xx" => &mut xx,
            b"gt" => &mut gt,
            b"lt" => &mut lt,
            b"ch" => &mut counts_changes,
            b"incr" => &mut increments,
            _ => break,
        } = true;
        rest = others;
    }
    let (pairs @ [_, ..], []) = rest.as_chunks() else { return Err(SYNTAX) };
    if nx && xx {
        return Err(Error::fixed("ERR XX and NX options at the same time are not compatible"));
    }
    if nx && (gt || lt) || gt && lt {
        return Err(Error::fixed("ERR GT, LT, and/or NX options at the same time are not compatible"));
    }
    if increments && pairs.len() > 1 {
        return Err(Error::fixed("ERR INCR option supports a single increment-element pair"));
    }
    let elements = pairs.iter().map(|&[score, member]| Ok((float(score)?, member))).collect::<Outcome<Vec<_>>>()?;
    db.edit(args[1], if increments { "zincr" } else { "zadd" }, |set: &mut SortedSet| {
        let (mut added, mut moved, mut last_score) = (0, 0, None);
        for &(given, member) in &elements {
            let old = set.score(member);
            if if old.is_some() { nx } else { xx } {
                continue;
            }
            let score = old.filter(|_| increments).map_or(given, |old| old + given);
            if score.is_nan() {
                return Err(Error::fixed("ERR resulting score is not a number (NaN)"));
            }
            if old.is_some_and(|old| gt && score <= old || lt && score >= old) {
                continue;
            }
            last_score = Some(score);
            if old != Some(score) {
                set.insert(score, member);
                *if old.is_some() { &mut moved } else { &mut added } += 1;
            }
        }
        if increments {
            out.double_or_null(last_score);
        } else {
            out.integer(if counts_changes { added + moved } else { added });
        }
        Ok(added + moved != 0)
    })
}

pub(super) fn zscore(db: Db, args: Args, out: &mut Reply) -> Outcome {
    db.view(args[1], |set: &SortedSet| out.double_or_null(set.score(args[2])))
}

pub(super) fn zmscore(db: Db, args: Args, out: &mut Reply) -> Outcome {
    ask_each(db, args, out, |set: &SortedSet, member, out| out.double_or_null(set.score(member)))
}

pub(super) fn zrank(db: Db, args: Args, out: &mut Reply, from: End) -> Outcome {
    if args.len() > 4 {
        return Err(Error::arity(&shown(&keyword(args[0]))));
    }
    let with_score = has_flag(&args[3..], "withscore")?;
    db.view(args[1], |set: &SortedSet| {
        let Some(score) = set.score(args[2]) else { return if with_score { out.null_array() } else { out.null() } };
        let rank = set.count_while(|element| element < (score, args[2]));
        if with_score {
            out.array(2);
        }
        out.integer(if from == End::Front { rank } else { set.len() - 1 - rank });
        if with_score {
            out.double(score);
        }
    })
}

pub(super) fn zpop(db: Db, args: Args, out: &mut Reply, end: End) -> Outcome {
    let wanted = optional(&args[2..])?.map(count).transpose()?;
    db.edit(args[1], if end == End::Front { "zpopmin" } else { "zpopmax" }, |set: &mut SortedSet| {
        let taken = wanted.unwrap_or(1).min(set.len());
        let ranks = if end == End::Front { 0..taken } else { set.len() - taken..set.len() };
        let mut elements = set.range(ranks.clone());
        if end == End::Back {
            elements.reverse();
        }
        // Without a count, RESP3 has the one pair with no list around it.
        if wanted.is_some() || !out.is_resp3 || taken == 0 {
            out.items(taken, true);
        }
        elements.into_iter().for_each(|element| write_element(element, true, out));
        set.remove_range(ranks);
        Ok(taken != 0)
    })
}

pub(super) fn zrandmember(db: Db, args: Args, out: &mut Reply) -> Outcome {
    draw(db, args, out, "withscores", |set: &SortedSet, rank, with_score, out| {
        write_element(set.range(rank..rank + 1)[0], with_score, out);
    })
}
