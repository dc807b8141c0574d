//! A set of checked settings.

use super::directives::{Directive, Role, known};
use super::events::Events;
use super::kind::{Kind, scratch_budget};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Even fully escaped, a value then fits a line of the file that it may be rewritten to.
const LONGEST_VALUE: usize = 8 << 10;

/// Those that were given, each in one spelling. The rest have their defaults.
#[derive(Clone, Default)]
pub(crate) struct Values(pub(super) BTreeMap<&'static str, Vec<u8>>);

impl Values {
    pub(crate) fn get<'a>(&'a self, directive: &'a Directive) -> &'a [u8] {
        self.0.get(directive.name).map_or(directive.default.as_bytes(), Vec::as_slice)
    }

    /// As `CONFIG GET` gives it.
    pub(crate) fn reported<'a>(&'a self, directive: &'a Directive) -> Cow<'a, [u8]> {
        match directive.kind {
            Kind::Events => self.events().reported().letters().into_bytes().into(),
            _ => self.get(directive).into(),
        }
    }

    pub(super) fn events(&self) -> Events {
        Events::parse(self.get(known("notify-keyspace-events"))).expect("the value was checked")
    }

    /// The file that a setting names, if any. Redis has moved into `dir` when it opens one.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        let path = Path::new(&*self.text("dir")).join(&*Some(self.text(name)).filter(|path| !path.is_empty())?);
        Some(std::path::absolute(&path).unwrap_or(path))
    }

    pub(crate) fn text(&self, name: &str) -> Cow<'_, str> {
        String::from_utf8_lossy(self.get(known(name)))
    }

    /// For a setting whose kind is a size, or a number that cannot be negative.
    pub(crate) fn number(&self, name: &str) -> u64 {
        self.text(name).parse().expect("the value was checked")
    }

    /// Changes nothing if the value is refused, and gives the reason.
    pub(crate) fn set(&mut self, directive: &'static Directive, value: &[u8]) -> Result<(), String> {
        if value.len() > LONGEST_VALUE {
            return Err(format!("argument is longer than {LONGEST_VALUE} bytes"));
        }
        let mut value = directive.kind.parse(value, self.get(directive))?;
        if directive.name == "replicaof" && value.eq_ignore_ascii_case(b"no one") {
            value.clear();
        }
        match directive.role {
            Role::Refused(reason) if value != directive.default.as_bytes() => {
                return Err(format!("not supported: {reason}"));
            }
            Role::Engine => {
                let budget = scratch_budget();
                budget
                    .config_set(directive.name, &String::from_utf8_lossy(&value))
                    .map_err(|error| error.to_string())?;
                value = budget.config_get(directive.name).unwrap_or_default().into_bytes();
            }
            _ => {}
        }
        self.0.insert(directive.name, value);
        Ok(())
    }

    pub(super) fn given(&self) -> impl Iterator<Item = &'static Directive> {
        self.0.keys().map(|name| known(name))
    }
}
