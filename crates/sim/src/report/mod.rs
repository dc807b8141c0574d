//! Results as a table, CSV, JSON, advice and pictures.

mod advice;
mod canvas;
pub(crate) mod picture;
mod plot;

use crate::replay::Row;
use crate::trace::Summary;
use crate::units::{grouped, percent};
pub(crate) use advice::{advice, warning};
pub(crate) use plot::plot;
use serde_json::{Value, json};

const FIELDS: [&str; 10] =
    ["policy", "samples", "capacity", "unit", "hits", "misses", "hit_ratio", "byte_hit_ratio", "evictions", "refusals"];

fn values(Row { limit, contender, tally }: &Row) -> [Value; FIELDS.len()] {
    let rounded = |ratio: f64| (ratio * 1e6).round() / 1e6;
    [
        json!(contender.to_string()),
        json!(contender.samples()),
        json!(limit.amount()),
        json!(limit.unit()),
        json!(tally.hits),
        json!(tally.misses),
        json!(rounded(tally.hit_ratio())),
        json!(rounded(tally.byte_hit_ratio())),
        json!(tally.evictions),
        json!(tally.refusals),
    ]
}

/// No field holds text from the trace or the command line, so none needs quoting.
pub(crate) fn csv(rows: &[Row]) -> String {
    let cell = |value| match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        Value::Number(ratio) if ratio.is_f64() => format!("{:.6}", ratio.as_f64().unwrap_or_default()),
        count => count.to_string(),
    };
    let lines = rows.iter().map(|row| values(row).map(cell).join(",") + "\n");
    FIELDS.join(",") + "\n" + &lines.collect::<String>()
}

pub(crate) fn json(rows: &[Row]) -> String {
    format!("{:#}\n", Value::from_iter(rows.iter().map(|row| Value::from_iter(FIELDS.into_iter().zip(values(row))))))
}

pub(crate) fn table(summary: &Summary, rows: &[Row]) -> String {
    let size = if rows[0].limit.unit() == "bytes" { "memory" } else { "entries" };
    let header = [size, "policy", "samples", "hit ratio", "byte hit ratio", "evictions", "refusals"];
    let mut lines = vec![header.map(str::to_owned).to_vec()];
    for (index, Row { limit, contender, tally }) in rows.iter().enumerate() {
        if index != 0 && rows[index - 1].limit != *limit {
            lines.push(Vec::new());
        }
        lines.push(vec![
            limit.to_string(),
            contender.to_string(),
            contender.samples().map_or("-".to_owned(), |samples| samples.to_string()),
            percent(tally.hit_ratio()),
            percent(tally.byte_hit_ratio()),
            grouped(tally.evictions),
            grouped(tally.refusals),
        ]);
    }
    format!(
        "Requests: {} ({} reads). Distinct keys: {} ({} bytes with their values).\n\n{}",
        grouped(summary.requests),
        grouped(summary.reads),
        grouped(summary.keys),
        grouped(summary.distinct_bytes),
        align(&lines, &[1]),
    )
}

/// Pads cells into columns, which are set right but for those in `left`.
pub(crate) fn align(lines: &[Vec<String>], left: &[usize]) -> String {
    let width =
        |column| lines.iter().filter_map(|line| line.get(column)).map(|cell: &String| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
        if left.contains(&column) { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") }
    };
    let padded = lines.iter().map(|line| line.iter().zip(&widths).enumerate().map(pad).collect::<String>());
    padded.map(|line| line.trim_end().to_owned() + "\n").collect()
}
