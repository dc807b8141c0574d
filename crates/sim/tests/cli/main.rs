//! The command, as a user runs it.

mod input;
mod output;
mod results;
mod support;
