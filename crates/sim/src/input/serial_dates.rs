//! Telling a spreadsheet's serial dates, which count days from 1900, from seconds.

use super::cells::{self, TimeUnit};
use super::margins;
use super::records::Record;
use crate::units::quoted;
use anyhow::{Result, bail};
use foldhash::HashSet;
use std::ops::Range;

/// The years 2000 to 2099.
const PLAUSIBLE_DAYS: Range<f64> = 36_526.0..73_051.0;

/// From here on, a fraction of a day seldom falls on a whole second by chance.
const TELLING_DECIMALS: usize = 6;
const TELLING_TIMES: usize = 4;

/// The unit of a column of times that neither a flag nor its header gives, and a note if it was in doubt.
pub(super) fn unit(rows: &[Record<'_>], column: usize) -> Result<(TimeUnit, Option<String>)> {
    let rows = rows.iter().filter(|row| margins::total_label(row).is_none());
    let times: Vec<_> = rows.filter_map(|row| Some((row, cells::value(row.cell(column))?))).collect();
    if times.is_empty() || !times.iter().all(|(_, time)| PLAUSIBLE_DAYS.contains(time)) {
        return Ok((TimeUnit::S, None));
    }
    let decimals = |row: &Record<'_>| cells::decimals(row.cell(column));
    let finest = times.iter().map(|(row, _)| *row).rev().max_by_key(|row| decimals(row)).expect("there are times");
    let example = format!("line {}: the time {}", finest.line, quoted(finest.cell(column)));

    let telling = times.iter().filter(|(_, time)| cells::decimals(time.to_string().as_bytes()) >= TELLING_DECIMALS);
    if telling.map(|(_, time)| time.to_bits()).collect::<HashSet<_>>().len() >= TELLING_TIMES
        && times.iter().all(|&(row, time)| cells::whole_second(time, decimals(row)).is_some())
    {
        return Ok((TimeUnit::D, Some(format!("{example} is read as a spreadsheet's date, in days (--time-unit)"))));
    }
    let doubt = format!("{example} may be a spreadsheet's date or seconds; give --time-unit d or --time-unit s");
    match decimals(finest) {
        // As clocks print seconds.
        0..=3 | 6 | 9 => Ok((TimeUnit::S, Some(format!("{doubt} (it is read as seconds)")))),
        _ => bail!(doubt),
    }
}
