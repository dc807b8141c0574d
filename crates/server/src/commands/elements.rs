//! What the commands of several collection types have in common.

use crate::error::{Error, Outcome};
use crate::keyspace::Db;
use crate::number::signed_count;
use crate::resp::options::has_flag;
use crate::resp::{Args, Reply};
use crate::value::Collection;
use rand::seq::index;

/// Draws with repeats are not bounded by any data, so they have a bound of their own.
const MOST_DRAWS: u64 = 1 << 24;

pub(super) fn len<T: Collection>(db: Db, args: Args, out: &mut Reply) -> Outcome {
    db.view(args[1], T::count).map(|count| out.integer(count))
}

/// Applies `action` to each argument after the key, and replies with how often it was true.
pub(super) fn change_each<T: Collection>(
    db: Db,
    args: Args,
    out: &mut Reply,
    event: &str,
    action: fn(&mut T, &[u8]) -> bool,
) -> Outcome {
    db.edit(args[1], event, |collection: &mut T| {
        let count = args[2..].iter().filter(|member| action(collection, member)).count();
        out.integer(count);
        Ok(count != 0)
    })
}

/// Replies with an array that has `answer`'s reply for each argument after the key.
pub(super) fn ask_each<T: Collection>(
    db: Db,
    args: Args,
    out: &mut Reply,
    answer: fn(&T, &[u8], &mut Reply),
) -> Outcome {
    out.array(args.len() - 2);
    db.view(args[1], |collection| args[2..].iter().for_each(|member| answer(collection, member, out)))
}

/// `SRANDMEMBER` and its kin. `write` sends the element at a position, as a pair if asked.
pub(super) fn draw<T: Collection>(
    db: Db,
    args: Args,
    out: &mut Reply,
    pair_flag: &str,
    write: fn(&T, usize, bool, &mut Reply),
) -> Outcome {
    let Some(count) = args.get(2) else {
        return db.view(args[1], |collection: &T| match collection.count() {
            0 => out.null(),
            len => write(collection, rand::random_range(0..len), false, out),
        });
    };
    let (count, in_pairs) = (signed_count(count)?, has_flag(&args[3..], pair_flag)?);
    if count < 0 && count.unsigned_abs() > MOST_DRAWS {
        return Err(Error::new(format!("ERR value is out of range, at most {MOST_DRAWS} repeating draws are allowed")));
    }
    db.view(args[1], |collection: &T| {
        let (len, wanted) = (collection.count(), count.unsigned_abs() as usize);
        if count < 0 && len != 0 {
            out.items(wanted, in_pairs);
            (0..wanted).for_each(|_| write(collection, rand::random_range(0..len), in_pairs, out));
        } else {
            out.items(wanted.min(len), in_pairs);
            let positions = index::sample(&mut rand::rng(), len, wanted.min(len));
            positions.iter().for_each(|position| write(collection, position, in_pairs, out));
        }
    })
}
