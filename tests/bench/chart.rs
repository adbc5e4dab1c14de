//! Draws the results of the jobs as an SVG bar chart. The chart has no background, and its colours suit both light and
//! dark pages.

use crate::figures::rounded;

/// The number of jobs in a complete chart.
pub const JOBS: usize = 4;

const WIDTH: u32 = 860;
const ROW: u32 = 24;
const NAMES_END: u32 = 180;
const LONGEST_BAR: f64 = 245.0;
const INK: &str = "#757e88";

#[derive(Clone, Copy)]
pub enum Side {
    Flume,
    Weir,
    RawLimit,
}

pub struct Bar {
    pub name: &'static str,
    pub side: Side,
    pub rate: f64,
    pub cpu_micros: f64,
}

struct Panel {
    heading: &'static str,
    left: u32,
    figure: fn(&Bar) -> f64,
}

const PANELS: [Panel; 2] = [
    Panel { heading: "Events a second (more is better)", left: 190, figure: |bar| bar.rate },
    Panel { heading: "CPU per event, µs (less is better)", left: 550, figure: |bar| bar.cpu_micros },
];

/// Draws each job on its own scales, which start at zero.
pub fn draw(jobs: &[(&str, &[Bar])]) -> String {
    let mut shapes = Vec::from(PANELS.map(|panel| text(panel.left, 0, "", panel.heading)));
    let mut top = ROW;
    for (title, bars) in jobs {
        shapes.push(format!(r#"<path d="M0 {top}H{WIDTH}" stroke="{INK}" stroke-opacity="0.35"/>"#));
        top += ROW / 4;
        shapes.push(text(0, top, r#" font-weight="bold""#, title));
        for bar in *bars {
            top += ROW;
            shapes.push(text(NAMES_END, top, r#" text-anchor="end""#, bar.name));
            for Panel { left, figure, .. } in PANELS {
                let width = (figure(bar) / bars.iter().map(figure).fold(0.0, f64::max) * LONGEST_BAR).ceil() as u32;
                let (y, colour) = (top + 4, bar.side.colour());
                shapes.push(format!(r#"<rect x="{left}" y="{y}" width="{width}" height="16" fill="{colour}"/>"#));
                shapes.push(text(left + width + 6, top, "", &rounded(figure(bar))));
            }
        }
        top += ROW + ROW / 3;
    }
    let size = format!(r#"width="{WIDTH}" height="{top}" viewBox="0 0 {WIDTH} {top}""#);
    let font = format!(r#"font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}""#);
    let title = "<title>Events a second and CPU per event of Flume, Weir and the raw limits</title>";
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" {size} {font}>\n{title}\n{}\n</svg>\n",
        shapes.join("\n")
    )
}

fn text(x: u32, top: u32, attributes: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{}"{attributes}>{words}</text>"#, top + 17)
}

impl Side {
    fn colour(self) -> &'static str {
        match self {
            Self::Flume => "#d9822b",
            Self::Weir => "#2f81f7",
            Self::RawLimit => "#949da6",
        }
    }
}
