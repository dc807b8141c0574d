//! `COMMAND` and the `HELP` subcommands, all drawn from the command table.

use super::connection::REDIS_VERSION;
use crate::catalog::{Catalog, Command, Effect, Keys};
use crate::error::{Error, Outcome, SYNTAX};
use crate::resp::{Args, Reply};
use crate::session::Session;

fn served(session: &Session) -> Vec<&'static Command> {
    session.server.catalog.all().filter(|command| !command.name.contains('|')).collect()
}

/// The commands that are named, or all if none is.
fn chosen(session: &Session, names: Args) -> Vec<Option<&'static Command>> {
    if names.is_empty() {
        return served(session).into_iter().map(Some).collect();
    }
    names.iter().map(|name| session.server.catalog.named(name)).collect()
}

fn describe(catalog: &Catalog, command: &Command, out: &mut Reply) {
    let (flags, category): (&[_], _) = match command.effect {
        Effect::Other => (&[], None),
        Effect::Reads => (&["readonly"], Some("@read")),
        Effect::Writes => (&["write"], Some("@write")),
        Effect::Grows => (&["write", "denyoom"], Some("@write")),
    };
    let (extra, positions) = match command.keys {
        Keys::Span(first, last, step) => (None, [first as i64, last.into(), step as i64]),
        Keys::Counted(_) => (Some("movablekeys"), [0; 3]),
        Keys::None | Keys::All => (None, [0; 3]),
    };
    out.array(10);
    out.bulk(command.name);
    out.integer(command.arity);
    out.set(flags.len() + extra.iter().len());
    flags.iter().chain(&extra).for_each(|flag| out.status(flag));
    positions.into_iter().for_each(|position| out.integer(position));
    out.set(category.iter().len());
    category.into_iter().for_each(|category| out.status(category));
    // No tips, and no key specifications beyond the positions.
    out.set(0);
    out.set(0);
    out.array(catalog.subcommands(command.name).count());
    catalog.subcommands(command.name).for_each(|subcommand| describe(catalog, subcommand, out));
}

pub(super) fn info(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let commands = chosen(session, args.get(2..).unwrap_or_default());
    out.array(commands.len());
    for command in commands {
        match command {
            Some(command) => describe(session.server.catalog, command, out),
            None => out.null(),
        }
    }
    Ok(())
}

pub(super) fn count(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    out.integer(served(session).len());
    Ok(())
}

pub(super) fn list(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(SYNTAX);
    }
    out.bulks(&session.server.catalog.all().map(|command| command.name).collect::<Vec<_>>());
    Ok(())
}

/// Enough for redis-cli to complete names.
pub(super) fn docs(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let commands: Vec<_> = chosen(session, &args[2..]).into_iter().flatten().collect();
    out.map(commands.len());
    for command in commands {
        out.bulk(command.name);
        out.map(2);
        ["summary", &format!("As in Redis {REDIS_VERSION}"), "group", command.group]
            .iter()
            .for_each(|text| out.bulk(text));
    }
    Ok(())
}

pub(super) fn getkeys(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let args = &args[2..];
    let command = session.server.catalog.find(args).map_err(|_| Error::fixed("ERR Invalid command specified"))?;
    if matches!(command.keys, Keys::None | Keys::All) {
        return Err(Error::fixed("ERR The command has no key arguments"));
    }
    if !command.takes(args.len()) {
        return Err(Error::fixed("ERR Invalid number of arguments specified for command"));
    }
    out.bulks(&command.keys_in(args).collect::<Vec<_>>());
    Ok(())
}

pub(super) fn help(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let catalog = session.server.catalog;
    let served = catalog.subcommands(catalog.named(args[0]).map_or("", |command| command.name));
    out.bulks(&served.map(|command| command.name.replace('|', " ").to_uppercase()).collect::<Vec<_>>());
    Ok(())
}
