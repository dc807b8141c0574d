//! The command, as a user runs it.

mod access_logs;
mod binary;
mod cachelib;
mod compression;
mod cut;
mod input;
mod output;
mod results;
mod spaces;
mod spreadsheets;
mod support;
