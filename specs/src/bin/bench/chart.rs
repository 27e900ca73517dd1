//! The start-up comparison as an SVG: a dot for each median, on one logarithmic axis.

use std::ops::RangeInclusive;

use crate::contenders::Contender;
use crate::samples::{Samples, rounded};

const WIDTH: f64 = 760.0;
const PLOT_LEFT: f64 = 200.0;
const PLOT_RIGHT: f64 = WIDTH - 80.0;
const PLOT_TOP: f64 = 60.0;
const ROW: f64 = 20.0;

const STYLE: &str = "\
    text { font: 13px sans-serif; fill: #444 }
    .heading { font-weight: bold; fill: #111 } .name { text-anchor: end }
    .tick { text-anchor: middle; fill: #777 } .grid { stroke: #e4e4e4 }
    circle { fill: #777 } .spread { stroke: #777; stroke-width: 2 }
    .ours * { fill: #0b62c4; font-weight: bold } .ours .spread { stroke: #0b62c4 }";

/// One size of the job, with the timings of as many contenders as took part.
pub struct Panel {
    pub title: String,
    pub samples: Vec<Samples>,
}

/// Whole powers of ten, in milliseconds.
struct Axis(RangeInclusive<i32>);

impl Axis {
    fn spanning(panels: &[Panel]) -> Self {
        let (low, high) = (panels.iter().flat_map(|panel| &panel.samples))
            .map(Samples::quartiles)
            .fold((f64::MAX, 0.0), |all, one| (one.0.min(all.0), one.1.max(all.1)));
        Self(low.log10().floor() as i32..=high.log10().ceil() as i32)
    }

    fn x(&self, millis: f64) -> f64 {
        let (first, last) = (f64::from(*self.0.start()), f64::from(*self.0.end()));
        (PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (millis.log10() - first) / (last - first)).round()
    }
}

pub fn draw(contenders: &[Contender], panels: &[Panel]) -> String {
    let axis = Axis::spanning(panels);
    let rows: f64 = panels.iter().map(|panel| panel.samples.len() as f64 + 1.5).sum();
    let bottom = PLOT_TOP + ROW * (rows - 1.0);
    let height = bottom + 1.5 * ROW;

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">"#
        ),
        format!(r#"<style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>"#),
        text(
            "heading",
            12.0,
            16.0,
            "Start the servers, wait until each accepts, run true, stop them",
        ),
        text(
            "note",
            12.0,
            34.0,
            "Median and quartiles on a logarithmic scale. Further left is faster.",
        ),
    ];
    for millis in axis.0.clone().map(|power| 10_f64.powi(power)) {
        let x = axis.x(millis);
        parts.push(format!(r#"<path class="grid" d="M{x} {PLOT_TOP}V{bottom}"/>"#));
        parts.push(text("tick", x, bottom + 12.0, &format!("{millis} ms")));
    }
    let mut y = PLOT_TOP;
    for panel in panels {
        parts.push(text("heading", 12.0, y, &panel.title));
        for (&contender, samples) in contenders.iter().zip(&panel.samples) {
            y += ROW;
            parts.push(row(&axis, y, contender, samples));
        }
        y += 1.5 * ROW;
    }
    parts.join("\n") + "\n</svg>\n"
}

fn row(axis: &Axis, y: f64, contender: Contender, samples: &Samples) -> String {
    let (low, high) = samples.quartiles();
    let [low, x, high] = [low, samples.median(), high].map(|millis| axis.x(millis));
    let class = if contender == Contender::Harness { "ours" } else { "other" };
    let name = text("name", PLOT_LEFT - 12.0, y, contender.name());
    let value = text("value", high + 10.0, y, &format!("{} ms", rounded(samples.median())));
    format!(
        r#"<g class="{class}">{name}<path class="spread" d="M{low} {y}H{high}"/><circle cx="{x}" cy="{y}" r="4"/>{value}</g>"#
    )
}

fn text(class: &str, x: f64, y: f64, words: &str) -> String {
    format!(r#"<text class="{class}" x="{x}" y="{y}" dy="4">{words}</text>"#)
}
