//! The rows that a spreadsheet has around its data: a title with no header below it, and a total.

use super::cells;
use super::header::normalize;
use super::records::{ENOUGH_ROWS, Record};

const MAX_TITLE_ROWS: usize = 5;

const TOTAL_LABELS: &[&str] = &["total", "totals", "grandtotal", "totalrequests", "totalbytes", "sum"];

/// The first rows, if they differ in one plain way from all that follow, and their text does not come again.
pub(super) fn title<'a, 'b>(rows: &'a [Record<'b>]) -> &'a [Record<'b>] {
    let signs: [fn(&Record<'_>) -> bool; 3] = [
        |row| row.width() == 1,
        |row| row.width() == 1 && !cells::looks_numeric(row.cell(0)),
        |row| row.width() == 1 && row.cell(0).trim_ascii().contains(&b' '),
    ];
    let titles = signs.into_iter().filter_map(|has_sign| {
        let (title, body) = rows.split_at(rows.iter().position(|row| !has_sign(row))?);
        let is_unlike = |row: &Record<'_>| !has_sign(row) && title.iter().all(|above| above.cell(0) != row.cell(0));
        let is_title = title.len() <= MAX_TITLE_ROWS
            && body.len() >= ENOUGH_ROWS
            && body.iter().all(|row| is_unlike(row) || total_label(row).is_some());
        is_title.then_some(title)
    });
    titles.max_by_key(|title| title.len()).unwrap_or_default()
}

/// The row's first text, if that is such as `Total` or `Total: 600`.
pub(super) fn total_label<'a>(row: &'a Record<'_>) -> Option<&'a [u8]> {
    let label = row.cells().map(<[u8]>::trim_ascii).find(|cell| !cell.is_empty())?;
    // Every row comes here, and few are worth normalizing.
    let start = label.get(..3)?;
    let may_be = TOTAL_LABELS.iter().any(|known| known.as_bytes()[..3].eq_ignore_ascii_case(start));
    // A key such as `total:7` has no space before its number.
    let words = || label.split(|&byte| byte == b' ').take_while(|word| !cells::looks_numeric(word));
    (may_be && TOTAL_LABELS.contains(&words().map(normalize).collect::<String>().as_str())).then_some(label)
}
