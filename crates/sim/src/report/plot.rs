//! Hit ratio against size, as SVG.

use super::canvas::{INK, label, page};
use crate::engine::Limit;
use crate::replay::{Contender, Row};
use svg::node::element::{Circle, Group, Line, Polyline};
use svg::{Document, Node};

const WIDTH: f64 = 900.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = 640.0;
const TOP: f64 = 56.0;
const BOTTOM: f64 = 436.0;
/// Keeps the first and last points off the axes.
const INSET: f64 = 24.0;
const LEGEND_LINE: f64 = 19.0;
const CHARACTER_WIDTH: f64 = 8.0;
const TITLE_CHARS: usize = 60;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, less their yellow and black.
const COLOURS: [&str; 6] = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const DASHES: [&str; 3] = ["none", "10 3", "10 3 2 3"];

/// Contenders with the same results share a curve, or all but one would be hidden.
struct Curve {
    contenders: Vec<Contender>,
    ratios: Vec<f64>,
}

fn curves(rows: &[Row]) -> Vec<Curve> {
    let mut curves: Vec<Curve> = Vec::new();
    for &Row { contender, .. } in rows.iter().take_while(|row| row.limit == rows[0].limit) {
        let ratios: Vec<_> =
            rows.iter().filter(|row| row.contender == contender).map(|row| row.tally.hit_ratio()).collect();
        match curves.iter_mut().find(|curve| curve.ratios == ratios) {
            Some(curve) => curve.contenders.push(contender),
            None => curves.push(Curve { contenders: vec![contender], ratios }),
        }
    }
    curves.sort_by(|a, b| b.ratios.iter().sum::<f64>().total_cmp(&a.ratios.iter().sum()));
    curves
}

struct Axes {
    limits: Vec<Limit>,
    /// In percent.
    low: u32,
    high: u32,
    step: u32,
}

impl Axes {
    fn of(rows: &[Row]) -> Self {
        let mut limits: Vec<_> = rows.iter().map(|row| row.limit).collect();
        limits.dedup();
        let percents = || rows.iter().map(|row| row.tally.hit_ratio() * 100.0);
        let (least, most) = (percents().fold(99.0, f64::min) as u32, percents().fold(0.0, f64::max).ceil() as u32);
        let step = [1, 2, 5].into_iter().find(|step| most.saturating_sub(least) <= step * 8).unwrap_or(10);
        let low = least / step * step;
        Self { limits, low, high: most.next_multiple_of(step).max(low + step), step }
    }

    fn x(&self, limit: Limit) -> f64 {
        let log = |limit: Limit| (limit.amount() as f64).ln();
        let (first, last) = (log(self.limits[0]), log(self.limits[self.limits.len() - 1]));
        let share = if first < last { (log(limit) - first) / (last - first) } else { 0.5 };
        (LEFT + INSET + share * (RIGHT - LEFT - 2.0 * INSET)).round()
    }

    fn y(&self, percent: f64) -> f64 {
        let share = (percent - f64::from(self.low)) / f64::from(self.high - self.low);
        ((BOTTOM - share * (BOTTOM - TOP)) * 10.0).round() / 10.0
    }

    fn draw(&self, page: &mut Document) {
        for percent in (self.low..=self.high).step_by(self.step as usize) {
            let y = self.y(percent.into());
            page.append(line((LEFT, y), (RIGHT, y)).set("stroke", if percent == self.low { INK } else { "#e4e4e4" }));
            page.append(label(LEFT - 8.0, y + 4.0, &format!("{percent}%")).set("text-anchor", "end"));
        }
        let mut free_from = 0.0;
        for &limit in &self.limits {
            let (x, text) = (self.x(limit), limit.to_string());
            page.append(line((x, BOTTOM), (x, BOTTOM + 5.0)).set("stroke", INK));
            let half_width = (text.len() + 1) as f64 * CHARACTER_WIDTH / 2.0;
            if x - half_width >= free_from {
                page.append(label(x, BOTTOM + 20.0, &text).set("text-anchor", "middle"));
                free_from = x + half_width;
            }
        }
        let name = match self.limits[0] {
            Limit::Memory(_) => "memory limit (log scale)",
            Limit::Entries(_) => "entries (log scale)",
        };
        page.append(label((LEFT + RIGHT) / 2.0, BOTTOM + 44.0, name).set("text-anchor", "middle"));
    }
}

fn line(from: (f64, f64), to: (f64, f64)) -> Line {
    Line::new().set("x1", from.0).set("y1", from.1).set("x2", to.0).set("y2", to.1)
}

pub(crate) fn plot(trace: &str, rows: &[Row]) -> Document {
    let (axes, curves) = (Axes::of(rows), curves(rows));
    let name = std::path::Path::new(trace).file_name().map_or(trace.into(), |name| name.to_string_lossy());
    let title = format!("Hit ratio on {}", name.chars().take(TITLE_CHARS).collect::<String>());
    let legend_lines = rows.len() / axes.limits.len() + curves.len() / 2;
    let mut page = page(WIDTH, (BOTTOM + 60.0).max(TOP + LEGEND_LINE * (legend_lines + 1) as f64), &title);
    axes.draw(&mut page);

    let samples_vary =
        rows.iter().filter_map(|row| row.contender.samples()).any(|n| Some(n) != rows[0].contender.samples());
    let mut styles = DASHES.into_iter().flat_map(|dashes| COLOURS.map(|colour| (colour, dashes))).cycle();
    let mut legend_y = TOP + 8.0;
    // The dashed yardsticks go on top, where a policy that follows one closely shows through.
    let (mut policies, mut yardsticks) = (Group::new(), Group::new());
    for curve in &curves {
        let (colour, dashes) = match curve.contenders[0] {
            Contender::Optimum => ("#888888", "6 4"),
            Contender::ExactLru => (INK, "2 3"),
            Contender::Engine { .. } => styles.next().expect("the cycle has no end"),
        };
        let stroke = |points: &[(f64, f64)]| {
            let points: Vec<_> = points.iter().map(|(x, y)| format!("{x},{y}")).collect();
            let line = Polyline::new().set("points", points.join(" ")).set("fill", "none");
            line.set("stroke", colour).set("stroke-width", 2).set("stroke-dasharray", dashes)
        };
        let points: Vec<_> = axes
            .limits
            .iter()
            .zip(&curve.ratios)
            .map(|(&limit, ratio)| (axes.x(limit), axes.y(ratio * 100.0)))
            .collect();
        let layer = if curve.contenders[0].samples().is_some() { &mut policies } else { &mut yardsticks };
        layer.append(stroke(&points));
        for (x, y) in points {
            layer.append(Circle::new().set("cx", x).set("cy", y).set("r", 3).set("fill", colour));
        }
        page.append(stroke(&[(RIGHT + 16.0, legend_y - 4.0), (RIGHT + 46.0, legend_y - 4.0)]));
        for (index, contender) in curve.contenders.iter().enumerate() {
            let same = if index == 0 { "" } else { "= " };
            let samples =
                contender.samples().filter(|_| samples_vary).map_or(String::new(), |n| format!(", samples {n}"));
            page.append(label(RIGHT + 54.0, legend_y, &format!("{same}{contender}{samples}")));
            legend_y += LEGEND_LINE;
        }
        legend_y += LEGEND_LINE / 2.0;
    }
    page.add(policies).add(yardsticks)
}
