//! The LRU picture, for a terminal and as SVG.

use super::align;
use super::canvas::{label, page, rectangle};
use crate::picture::{Fate, Panel};
use svg::node::element::Path;
use svg::{Document, Node};

const STRIP_CELLS: usize = 48;

const MARGIN: f64 = 20.0;
const PANEL_WIDTH: f64 = 750.0;
const PANEL_HEIGHT: f64 = 125.0;
const CAPTION_HEIGHT: f64 = 32.0;
const TOP: f64 = 62.0;

const KEY: [(Fate, &str, &str); 3] =
    [(Fate::Evicted, "evicted", "#e4e4e4"), (Fate::Kept, "kept", "#2b5d8c"), (Fate::New, "new", "#e69f00")];

fn share(panel: &Panel) -> String {
    format!("{:.1}%", panel.right_victims() * 100.0)
}

pub(crate) fn table(panels: &[Panel]) -> String {
    let header = ["eviction", "right victims", "keys left, from the oldest to the newest"];
    let mut lines = vec![header.map(str::to_owned).to_vec()];
    lines.extend(panels.iter().map(|panel| vec![panel.title.to_owned(), share(panel), strip(&panel.fates)]));
    align(&lines, &[0, 2])
}

fn strip(fates: &[Fate]) -> String {
    let shade = |cell: usize| {
        let keys = &fates[cell * fates.len() / STRIP_CELLS..(cell + 1) * fates.len() / STRIP_CELLS];
        let left = keys.iter().filter(|&&fate| fate != Fate::Evicted).count();
        ['·', '░', '▒', '▓', '█'][(left * 4 + keys.len() / 2) / keys.len()]
    };
    (0..STRIP_CELLS).map(shade).collect()
}

pub(crate) fn svg(panels: &[Panel]) -> Document {
    let pitch = CAPTION_HEIGHT + PANEL_HEIGHT;
    let height = TOP + pitch * panels.len() as f64 + MARGIN;
    let mut page =
        page(PANEL_WIDTH + 2.0 * MARGIN, height, "Fill a cache, touch its keys in order, add half as many again");
    page.append(label(MARGIN, 52.0, "Each dot is a key; the least recently used are on the left."));
    for (index, (_, name, colour)) in KEY.into_iter().enumerate() {
        let x = MARGIN + PANEL_WIDTH - 230.0 + 88.0 * index as f64;
        page.append(rectangle(x, 41.0, 13.0, 13.0, colour));
        page.append(label(x + 18.0, 52.0, name));
    }
    for (index, panel) in panels.iter().enumerate() {
        let y = TOP + pitch * index as f64 + CAPTION_HEIGHT;
        page.append(label(MARGIN, y - 7.0, panel.title).set("font-weight", "bold"));
        let caption = format!("{} right victims", share(panel));
        page.append(label(MARGIN + PANEL_WIDTH, y - 7.0, &caption).set("text-anchor", "end"));
        for (fate, _, colour) in KEY {
            page.append(dots(&panel.fates, fate, y).set("fill", colour));
        }
    }
    page
}

/// Keys run down each column in turn. Neighbours with the same fate share a rectangle.
fn dots(fates: &[Fate], fate: Fate, y: f64) -> Path {
    let rows = (fates.len() as f64 * PANEL_HEIGHT / PANEL_WIDTH).sqrt().round() as usize;
    // If it can, each third of the keys ends with a whole column.
    let rows = (1..=rows).rev().take(rows / 2).find(|&rows| fates.len().is_multiple_of(3 * rows)).unwrap_or(rows);
    let mut outline = String::new();
    for (column, keys) in fates.chunks(rows).enumerate() {
        let mut row = 0;
        for run in keys.chunk_by(|a, b| a == b) {
            if run[0] == fate {
                outline += &format!("M{column} {row}h1v{}h-1z", run.len());
            }
            row += run.len();
        }
    }
    let (across, down) = (PANEL_WIDTH / fates.len().div_ceil(rows) as f64, PANEL_HEIGHT / rows as f64);
    Path::new()
        .set("transform", format!("translate({MARGIN} {y}) scale({across:.4} {down:.4})"))
        .set("shape-rendering", "crispEdges")
        .set("d", outline)
}
