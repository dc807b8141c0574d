//! `SCAN`, and the scans of collections.

use crate::error::{Error, Outcome, SYNTAX};
use crate::glob::Glob;
use crate::keyspace::Db;
use crate::number::{format_score, integer};
use crate::resp::options::Options;
use crate::resp::{Args, Reply};
use crate::value::{Collection, Hash, Key, Members, Payload, SortedSet, Value};

struct Filter<'a> {
    count: usize,
    glob: Option<Glob>,
    type_name: Option<&'a [u8]>,
    skips_values: bool,
}

impl<'a> Filter<'a> {
    /// `scanned` is a collection's type, or `None` for the keys.
    fn parse(args: Args<'a>, scanned: Option<&str>) -> Outcome<Self> {
        let (mut options, mut filter) =
            (Options(args), Self { count: 10, glob: None, type_name: None, skips_values: false });
        let mut pattern = None;
        while let Some(word) = options.keyword() {
            if *word == *b"novalues" {
                if scanned != Some(Hash::TYPE_NAME) {
                    return Err(Error::fixed("ERR NOVALUES option can only be used in HSCAN"));
                }
                filter.skips_values = true;
                continue;
            }
            match (&*word, options.value()?) {
                (b"count", count) => filter.count = Some(integer(count)?).filter(|&n| n > 0).ok_or(SYNTAX)? as usize,
                (b"match", value) => pattern = Some(value),
                (b"type", name) if scanned.is_none() => filter.type_name = Some(name),
                _ => return Err(SYNTAX),
            }
        }
        Ok(Self { glob: pattern.map(Glob::new).transpose()?, ..filter })
    }

    fn admits(&self, name: &[u8]) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob.matches(name))
    }
}

fn cursor(text: &[u8]) -> Outcome<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(Error::fixed("ERR invalid cursor"))
}

fn start_reply(out: &mut Reply, cursor: u64, strings: usize) {
    out.array(2);
    out.bulk(cursor.to_string());
    out.array(strings);
}

pub(super) fn scan(db: Db, args: Args, out: &mut Reply) -> Outcome {
    let (cursor, filter) = (cursor(args[1])?, Filter::parse(&args[2..], None)?);
    let (next, keys) = db.existing().map(|store| store.scan(cursor, filter.count)).unwrap_or_default();
    let has_type = |key: &[u8], name: &[u8]| {
        db.peek(key, Value::type_name).is_some_and(|actual| name.eq_ignore_ascii_case(actual.as_bytes()))
    };
    let mut keys: Vec<_> = keys.iter().map(Key::bytes).collect();
    keys.retain(|key| filter.admits(key) && filter.type_name.is_none_or(|name| has_type(key, name)));
    start_reply(out, next, keys.len());
    keys.iter().for_each(|key| out.bulk(key));
    Ok(())
}

/// As in Redis, the options are read only if the key exists.
fn scan_collection<T: Collection>(
    db: Db,
    args: Args,
    out: &mut Reply,
    step: impl Fn(&T, u64, &Filter, &mut Reply),
) -> Outcome {
    let cursor = cursor(args[2])?;
    db.view(args[1], |collection: &T| {
        let options = if collection.count() == 0 { &[] } else { &args[3..] };
        Filter::parse(options, Some(T::TYPE_NAME)).map(|filter| step(collection, cursor, &filter, out))
    })?
}

pub(super) fn scan_members<V: Payload>(db: Db, args: Args, out: &mut Reply) -> Outcome
where
    Members<V>: Collection,
{
    scan_collection(db, args, out, |members: &Members<V>, cursor, filter, out| {
        let (next, mut page) = members.scan(cursor, filter.count);
        page.retain(|(member, _)| filter.admits(member));
        let width = if filter.skips_values { 1 } else { V::WIDTH };
        start_reply(out, next, page.len() * width);
        page.into_iter().flat_map(|row| <[_; 2]>::from(row).into_iter().take(width)).for_each(|text| out.bulk(text));
    })
}

pub(super) fn zscan(db: Db, args: Args, out: &mut Reply) -> Outcome {
    scan_collection(db, args, out, |set: &SortedSet, cursor, filter, out| {
        let (next, mut page) = set.scan(cursor, filter.count);
        page.retain(|(_, member)| filter.admits(member));
        start_reply(out, next, page.len() * 2);
        for (score, member) in page {
            out.bulk(member);
            out.bulk(format_score(score));
        }
    })
}
