//! Telling columns that spaces separate from keys that merely hold spaces, such as `user 1`.

use super::cells;
use super::records::Record;
use crate::units::quoted;
use foldhash::HashSet;

/// A number above this that seldom falls is a Unix time, in whichever column it stands.
const LEAST_UNIX_TIME: f64 = 1e9;

const SHOWN_COLUMNS: usize = 10;

pub(super) struct Evidence {
    /// As keys, the lines would hardly ever hit.
    pub(super) is_certain: bool,
    /// What was seen, and what to do about it.
    pub(super) message: String,
}

/// `None` if the rows, which are split at spaces, look like keys.
pub(super) fn evidence(rows: &[Record<'_>]) -> Option<Evidence> {
    let width = rows.get(rows.len() / 2)?.width();
    let even: Vec<_> = rows.iter().filter(|row| row.width() == width).collect();
    if width < 2 || even.len() < 2 || even.len() * 10 < rows.len() * 9 {
        return None;
    }
    let column = |index| even.iter().map(move |row| row.cell(index));
    let distinct = |index| column(index).collect::<HashSet<_>>().len();
    let varying = (0..width).filter(|&index| distinct(index) > 1).count();
    let lines = even.iter().map(|row| Vec::from_iter(row.cells())).collect::<HashSet<_>>().len();
    // A header that was not recognised may stand above the numbers.
    let numbers = |index| {
        let above = usize::from(even.len() > 2 && !even[0].cells().any(cells::looks_numeric));
        Some((index, column(index).skip(above).map(cells::value).collect::<Option<Vec<_>>>()?))
    };
    let numeric: Vec<_> = (0..width).filter_map(numbers).collect();

    let has_clock = numeric.iter().any(|(index, values)| {
        let steps_back = values.windows(2).filter(|pair| pair[1] < pair[0]).count();
        let is_unix_time = values.iter().all(|&value| value > LEAST_UNIX_TIME) && steps_back * 10 < values.len();
        let counts_up = *index == 0 && steps_back == 0 && values.first() < values.last();
        is_unix_time && (*index == 0 || varying > 1) || counts_up
    });
    let dates: Option<Vec<_>> = even.iter().map(|row| leading_date(row)).collect();
    let is_dated = dates.is_some_and(|dates| dates.is_sorted() && dates.first() < dates.last());
    let is_all_numbers = width > 2 && numeric.len() == width;
    let is_certain =
        is_dated || has_clock && (numeric.len() > 1 || varying > 1) || is_all_numbers && lines == even.len();
    let is_key_and_size = numeric.iter().any(|&(index, _)| index == 1) && lines > 1 && distinct(0) == lines;
    let is_likely = numeric.len() > 1 || is_key_and_size || width > 2 && !numeric.is_empty() && varying > 1;

    let shown = even[0].cells().take(width.min(SHOWN_COLUMNS)).zip(1..);
    let shown: Vec<_> = shown.map(|(cell, number)| format!("{number} is {}", quoted(cell))).collect();
    let arc = if is_all_numbers && width == 4 { ", or give --input arc for an ARC trace" } else { "" };
    let message = format!(
        "line {} looks like {width} columns separated by spaces ({}); name them with --key-column, --size-column \
         and --time-column{arc}, or give --input keys if each whole line is a key",
        even[0].line,
        shown.join(", "),
    );
    (is_certain || is_likely).then_some(Evidence { is_certain, message })
}

/// The date and time that a row starts with, in one cell or two, if more follows.
fn leading_date(row: &Record<'_>) -> Option<f64> {
    (1..row.width().min(3))
        .find_map(|count| cells::date(str::from_utf8(&Vec::from_iter(row.cells().take(count)).join(&b' ')).ok()?))
}
