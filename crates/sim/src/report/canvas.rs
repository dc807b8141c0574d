//! What the pictures have in common.

use svg::Document;
use svg::node::element::{Rectangle, Text, Title};

pub(super) const INK: &str = "#222222";

/// An opaque page, so that it can be read on a dark background too.
pub(super) fn page(width: f64, height: f64, title: &str) -> Document {
    Document::new()
        .set("viewBox", (0.0, 0.0, width, height))
        .set("width", width)
        .set("height", height)
        .set("font-family", "sans-serif")
        .set("font-size", 13)
        .set("fill", INK)
        .add(Title::new(printable(title)))
        .add(rectangle(0.0, 0.0, width, height, "white"))
        .add(label(20.0, 28.0, title).set("font-size", 16).set("font-weight", "bold"))
}

pub(super) fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    Rectangle::new().set("x", x).set("y", y).set("width", width).set("height", height).set("fill", colour)
}

pub(super) fn label(x: f64, y: f64, text: &str) -> Text {
    Text::new(printable(text)).set("x", x.round()).set("y", y.round())
}

/// The `svg` crate escapes markup, but XML has no way at all to hold these characters.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
