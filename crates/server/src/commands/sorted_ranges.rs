//! Sorted-set commands on ranges of rank, score or member.

use super::sorted_sets::write_element;
use crate::error::{Error, Outcome, SYNTAX};
use crate::keyspace::Db;
use crate::number::{integer, parse_float, span};
use crate::resp::options::Options;
use crate::resp::{Args, Reply};
use crate::value::SortedSet;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Lex,
}

/// A place in the order, with whether it comes after the elements that equal it.
#[derive(Clone, Copy)]
enum Cut<'a> {
    Start,
    Score(f64, bool),
    Member(&'a [u8], bool),
    End,
}

impl<'a> Cut<'a> {
    fn parse(by: By, text: &'a [u8], is_upper: bool) -> Outcome<Self> {
        let score = |text| parse_float(text).ok_or(Error::fixed("ERR min or max is not a float"));
        Ok(match (by, text) {
            (By::Lex, b"-") => Self::Start,
            (By::Lex, b"+") => Self::End,
            (By::Lex, [b'(', member @ ..]) => Self::Member(member, !is_upper),
            (By::Lex, [b'[', member @ ..]) => Self::Member(member, is_upper),
            (By::Lex, _) => return Err(Error::fixed("ERR min or max not valid string range item")),
            (_, [b'(', rest @ ..]) => Self::Score(score(rest)?, !is_upper),
            _ => Self::Score(score(text)?, is_upper),
        })
    }

    fn rank(self, set: &SortedSet) -> usize {
        match self {
            Self::Start => 0,
            Self::Score(cut, is_after) => set.count_while(|(score, _)| score < cut || is_after && score == cut),
            Self::Member(cut, is_after) => set.count_while(|(_, member)| member < cut || is_after && member == cut),
            Self::End => set.len(),
        }
    }
}

enum Selection<'a> {
    Ranks(i64, i64),
    Between(Cut<'a>, Cut<'a>),
}

impl<'a> Selection<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Outcome<Self> {
        Ok(match by {
            By::Rank => Self::Ranks(integer(min)?, integer(max)?),
            _ => Self::Between(Cut::parse(by, min, false)?, Cut::parse(by, max, true)?),
        })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        match *self {
            Self::Ranks(start, stop) => span(start, stop, set.len()),
            Self::Between(min, max) => {
                let start = min.rank(set);
                start..max.rank(set).max(start)
            }
        }
    }
}

pub(super) fn zcount(db: Db, args: Args, out: &mut Reply, by: By) -> Outcome {
    let selection = Selection::parse(by, args[2], args[3])?;
    db.view(args[1], |set| out.integer(selection.ranks(set).len()))
}

pub(super) fn zremrange(db: Db, args: Args, out: &mut Reply, by: By) -> Outcome {
    let selection = Selection::parse(by, args[2], args[3])?;
    db.edit(args[1], ["zremrangebyrank", "zremrangebyscore", "zremrangebylex"][by as usize], |set: &mut SortedSet| {
        let ranks = selection.ranks(set);
        out.integer(ranks.len());
        set.remove_range(ranks.clone());
        Ok(!ranks.is_empty())
    })
}

/// The older commands fix the kind of range and whether it is reversed. `ZRANGE` has options for them.
pub(super) fn zrange(db: Db, args: Args, out: &mut Reply, fixed: Option<(By, bool)>) -> Outcome {
    let (mut by, mut is_reversed) = fixed.unzip();
    let (mut options, mut with_scores, mut offset, mut limit) = (Options(&args[4..]), false, 0, -1);
    while let Some(word) = options.keyword() {
        match &*word {
            b"withscores" => with_scores = true,
            b"limit" if options.0.len() >= 2 => {
                (offset, limit) = (integer(options.value()?)?, integer(options.value()?)?)
            }
            b"rev" if is_reversed.is_none() => is_reversed = Some(true),
            b"byscore" if by.is_none() => by = Some(By::Score),
            b"bylex" if by.is_none() => by = Some(By::Lex),
            _ => return Err(SYNTAX),
        }
    }
    let (by, is_reversed) = (by.unwrap_or(By::Rank), is_reversed.unwrap_or(false));
    if by == By::Rank && limit != -1 {
        return Err(Error::fixed(
            "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        ));
    }
    if by == By::Lex && with_scores {
        return Err(Error::fixed("ERR syntax error, WITHSCORES not supported in combination with BYLEX"));
    }
    let (min, max) = if is_reversed && by != By::Rank { (args[3], args[2]) } else { (args[2], args[3]) };
    let selection = Selection::parse(by, min, max)?;
    db.view(args[1], |set: &SortedSet| {
        let mirror =
            |ranks: Range<usize>| if is_reversed { set.len() - ranks.end..set.len() - ranks.start } else { ranks };
        let mut ranks = selection.ranks(set);
        if by != By::Rank {
            // A negative offset skips everything, and a negative limit takes everything.
            let [offset, limit] = [offset, limit].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
            ranks = mirror(ranks);
            ranks.start += offset.min(ranks.len());
            ranks.end = ranks.start + limit.min(ranks.len());
        }
        let mut elements = set.range(mirror(ranks));
        if is_reversed {
            elements.reverse();
        }
        out.items(elements.len(), with_scores);
        elements.into_iter().for_each(|element| write_element(element, with_scores, out));
    })
}
