//! Markdown tables, printed a row at a time so that a long probe shows its progress.

use std::fmt::Display;

pub const MIB: u64 = 1 << 20;

pub fn table(title: &str, columns: &[impl AsRef<str>]) {
    let names: Vec<&str> = columns.iter().map(AsRef::as_ref).collect();
    println!("\n### {title}\n");
    println!("| {} |", names.join(" | "));
    println!("|{}", "---|".repeat(names.len()));
}

/// The last cell of a row. A miss does not fail the program: figures depend on the machine.
pub fn verdict(target: impl Display, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "**MISSED**" })
}

/// Cells with two decimal places.
pub fn two_places<const N: usize>(figures: [f64; N]) -> String {
    figures.map(|figure| format!("{figure:.2}")).join(" | ")
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

pub fn highest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NAN, f64::max)
}

pub fn lowest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NAN, f64::min)
}
