//! Throughput as a picture: a panel of bars for each workload and thread count.

use svg::Document;
use svg::node::element::{Group, Rectangle, Text, Title};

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
    Document::new()
        .set("viewBox", (0.0, 0.0, width, top))
        .set("width", width)
        .set("height", top)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .set("fill", "#222222")
        .add(Title::new(title))
        .add(rectangle(0.0, 0.0, width, top, "white"))
        .add(label(20.0, 28.0, title).set("font-size", 15).set("font-weight", "bold"))
        .add(panels)
}
