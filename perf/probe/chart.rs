//! Pictures: panels of bars for throughput, and lines for memory over time.

use svg::Document;
use svg::node::element::{Group, Polyline, Rectangle, Text, Title};

use crate::report::highest;

const PANEL_WIDTH: f64 = 400.0;
const NAME_WIDTH: f64 = 130.0;
const LONGEST_BAR: f64 = 215.0;
const ROW: f64 = 17.0;
const TOP: f64 = 48.0;

pub struct Bar {
    pub name: String,
    pub mops: f64,
    pub is_ours: bool,
}

pub struct Panel {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Line {
    pub name: &'static str,
    pub colour: &'static str,
    pub points: Vec<(f64, f64)>,
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    Rectangle::new().set("x", x).set("y", y).set("width", width.ceil()).set("height", height).set("fill", colour)
}

fn label(x: f64, y: f64, text: &str) -> Text {
    Text::new(text).set("x", x.round()).set("y", y)
}

fn draw_panel(panel: &Panel, fastest: f64) -> Group {
    let heading = Group::new().add(label(20.0, ROW - 4.0, &panel.title).set("font-weight", "bold"));
    panel.bars.iter().zip(1..).fold(heading, |group, (bar, row)| {
        let (top, length) = (f64::from(row) * ROW, LONGEST_BAR * bar.mops / fastest);
        group
            .add(label(NAME_WIDTH - 6.0, top + ROW - 5.0, &bar.name).set("text-anchor", "end"))
            .add(rectangle(NAME_WIDTH, top + 1.0, length, ROW - 4.0, if bar.is_ours { "#0072b2" } else { "#b4b4b4" }))
            .add(label(NAME_WIDTH + length + 6.0, top + ROW - 5.0, &format!("{:.1}", bar.mops)))
    })
}

/// The panels of a row stand side by side, and share a scale.
pub fn draw(title: &str, rows: &[Vec<Panel>]) -> Document {
    let (mut panels, mut top, mut width) = (Group::new(), TOP, 2.0 * PANEL_WIDTH);
    for row in rows {
        let fastest = row.iter().flat_map(|panel| &panel.bars).map(|bar| bar.mops).fold(0.0, f64::max);
        for (column, panel) in row.iter().enumerate() {
            let place = format!("translate({} {top})", column as f64 * PANEL_WIDTH);
            panels = panels.add(draw_panel(panel, fastest).set("transform", place));
        }
        top += ROW * (row.iter().map(|panel| panel.bars.len()).max().unwrap_or(0) + 2) as f64;
        width = width.max(row.len() as f64 * PANEL_WIDTH);
    }
    page(title, width, top).add(panels)
}

/// Seconds run across. The grid is at multiples of `limit`, and the first of them is dashed.
pub fn draw_lines(title: &str, lines: &[Line], limit: f64) -> Document {
    const LEFT: f64 = 56.0;
    const RIGHT: f64 = 700.0;
    const BOTTOM: f64 = 310.0;
    let points = || lines.iter().flat_map(|line| &line.points);
    let seconds = highest(points().map(|point| point.0)).round();
    let steps = (highest(points().map(|point| point.1)) / limit).ceil();
    let place = |(time, value): (f64, f64)| {
        (LEFT + time / seconds * (RIGHT - LEFT), BOTTOM - value / (steps * limit) * (BOTTOM - TOP))
    };
    let stroke = |points: &[(f64, f64)], colour: &str| {
        let places: Vec<_> = points.iter().map(|&point| place(point)).map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        Polyline::new().set("points", places.join(" ")).set("fill", "none").set("stroke", colour)
    };
    let mut page = page(title, 2.0 * PANEL_WIDTH, BOTTOM + 32.0);
    for value in (0..=steps as u32).map(|step| f64::from(step) * limit) {
        let rule = stroke(&[(0.0, value), (seconds, value)], if value == limit { "#222222" } else { "#dddddd" });
        page = page
            .add(if value == limit { rule.set("stroke-dasharray", "4 4") } else { rule })
            .add(label(LEFT - 8.0, place((0.0, value)).1 + 4.0, &value.to_string()).set("text-anchor", "end"));
    }
    for time in (0..=seconds as u32).step_by(4).map(f64::from) {
        page = page.add(label(place((time, 0.0)).0, BOTTOM + 18.0, &format!("{time} s")).set("text-anchor", "middle"));
    }
    lines.iter().fold(page, |page, line| {
        let end = place(*line.points.last().expect("a line has points"));
        page.add(stroke(&line.points, line.colour).set("stroke-width", 2))
            .add(label(RIGHT + 8.0, end.1.round() + 4.0, line.name).set("fill", line.colour).set("font-weight", "bold"))
    })
}

fn page(title: &str, width: f64, height: f64) -> Document {
    Document::new()
        .set("viewBox", (0.0, 0.0, width, height))
        .set("width", width)
        .set("height", height)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .set("fill", "#222222")
        .add(Title::new(title))
        .add(rectangle(0.0, 0.0, width, height, "white"))
        .add(label(20.0, 28.0, title).set("font-size", 15).set("font-weight", "bold"))
}
