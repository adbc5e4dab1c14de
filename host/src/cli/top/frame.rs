//! Lays out an overview as lines of text. A narrow terminal gets fewer columns and more lines.

use std::time::Duration;

use console::Style;
use weir_core::text::numbers::span;

use super::canvas::{BETWEEN_FACTS, Canvas, Cell, cell};
use crate::agent::overview::{Chart, Flow, Guest, Health, Overview, Part};

/// From this width on, a row has room for totals and notes.
const WIDE: usize = 78;
const RATE: usize = 9;
const TOTAL: usize = 14;
const LONGEST_NAME: usize = 32;
const LONGEST_BAR: usize = 40;
const MOST_SWAPS: usize = 3;

/// `silence` is how long the agent has failed to answer, or `None` if it is answering.
pub fn draw(overview: &Overview, silence: Option<Duration>, width: usize) -> Vec<String> {
    let mut canvas = Canvas { width, lines: Vec::new() };
    let Overview { agent, host, version, uptime, .. } = overview;
    canvas.row(0, [cell(&format!("{agent} on {host}")).bold(), cell(&format!("up {uptime} · Weir {version}")).dim()]);
    canvas.skip();
    match silence {
        Some(silence) => {
            canvas.paragraph(0, marked(Health::Stuck, "The agent does not answer"));
            canvas.paragraph(2, cell(&format!("What follows is from {} ago.", span(silence.as_secs_f64()))));
        }
        None => canvas.paragraph(0, marked(overview.health, &overview.headline)),
    }
    let Overview { read, written, dropped, rejected, .. } = overview;
    let totals = [
        format!("{}/s read", read.rate),
        format!("{}/s written", written.rate),
        format!("{} dropped", dropped.total),
        format!("{} rejected", rejected.total),
    ];
    canvas.facts(2, &totals, &Style::new());
    for problem in &overview.problems {
        canvas.skip();
        canvas.paragraph(0, marked(if problem.is_stuck { Health::Stuck } else { Health::Troubled }, &problem.title));
        canvas.paragraph(2, cell(&problem.cause));
        if let Some(help) = &problem.help {
            canvas.paragraph(2, cell(&format!("What to do: {help}")));
        }
        canvas.paragraph(2, cell(&problem.effect).dim());
    }
    overview.flows.iter().for_each(|flow| draw_flow(flow, &mut canvas));
    canvas.lines
}

fn draw_flow(flow: &Flow, canvas: &mut Canvas) {
    canvas.skip();
    canvas.row(0, [cell(&"─".repeat(canvas.width)).dim()]);
    let state = marked(flow.health, flow.state);
    canvas.row(0, [state, cell(&flow.name).bold()]);
    canvas.facts(2, &flow.notes, &Style::new().dim());
    canvas.skip();
    draw_parts(flow, canvas);
    flow.guests.iter().for_each(|guest| draw_guest(guest, canvas));
    flow.charts.iter().for_each(|chart| draw_chart(chart, canvas));
}

fn draw_parts(flow: &Flow, canvas: &mut Canvas) {
    // The "→" notes are shown only if the flow branches. Otherwise the order of the rows is enough.
    let branches = flow.inlets.len() > 1 || flow.channels.len() > 1 || flow.sinks.len() > 1;
    let label = |part: &Part| cell(&format!("{} {}", part.kind, part.name));
    let is_wide = canvas.width >= WIDE;
    let room = if is_wide { LONGEST_NAME.min(canvas.width / 4) } else { canvas.width.saturating_sub(RATE + 4) };
    let (names, types) = (widest(flow.parts().map(label), room), widest(flow.parts().map(|it| cell(&it.detail)), 20));
    let mut heading = vec![cell("").left(names), cell("events/s").right(RATE).dim()];
    heading.extend(is_wide.then(|| cell("in all").right(TOTAL).dim()));
    canvas.row(2, heading);
    for part in flow.parts() {
        let style = part.trouble.map_or_else(Style::new, colour);
        let mut row = vec![label(part).left(names).styled(&style), cell(&part.events.rate).right(RATE).bold()];
        let feeds = (branches && !part.feeds.is_empty()).then(|| format!("→ {}", part.feeds.join(", ")));
        let mut notes: Vec<_> = feeds.into_iter().chain(part.notes.iter().cloned()).collect();
        if is_wide {
            row.extend([cell(&part.events.total).right(TOTAL), cell(&part.detail).left(types).dim()]);
        } else {
            notes.insert(0, part.detail.clone());
        }
        let (joined, used) = (cell(&notes.join(BETWEEN_FACTS)), row.iter().map(|it| it.width() + 2).sum::<usize>() + 2);
        if is_wide && used + joined.width() <= canvas.width {
            canvas.row(2, row.into_iter().chain([joined.dim()]));
        } else {
            canvas.row(2, row);
            canvas.facts(4, &notes, &Style::new().dim());
        }
    }
}

fn draw_guest(guest: &Guest, canvas: &mut Canvas) {
    canvas.skip();
    canvas.paragraph(2, cell(&format!("{} runs {} ({})", guest.name, guest.module, guest.digest)).bold());
    canvas.facts(4, &[&guest.notes[..], &guest.counters].concat(), &Style::new().dim());
    for swap in guest.swaps.iter().take(MOST_SWAPS) {
        canvas.paragraph(4, cell(&format!("{}  {} ({}) by {}", swap.at, swap.module, swap.digest, swap.by)));
    }
}

fn draw_chart(chart: &Chart, canvas: &mut Canvas) {
    const OTHERS: &str = "all others";
    canvas.skip();
    canvas.row(2, [cell(&format!("{}: events by partition", chart.sink)).bold()]);
    let names = chart.bars.iter().map(|bar| cell(&bar.name)).chain(chart.others.as_ref().map(|_| cell(OTHERS)));
    let totals = chart.bars.iter().map(|bar| &bar.events.total).chain(&chart.others).map(|total| cell(total));
    let (names, totals) = (widest(names, canvas.width * 2 / 5), widest(totals, TOTAL));
    let rates = if canvas.width >= WIDE { RATE + 4 } else { 0 };
    let room = canvas.width.saturating_sub(8 + names + totals + rates).min(LONGEST_BAR);
    for bar in &chart.bars {
        let rate = (rates > 0).then(|| cell(&format!("{}/s", bar.events.rate)).right(RATE + 2).dim());
        let line = cell(&"■".repeat((bar.length * room as f64).ceil() as usize)).styled(&Style::new().cyan());
        let numbers = [cell(&bar.name).ending(names), cell(&bar.events.total).right(totals)];
        canvas.row(4, numbers.into_iter().chain(rate).chain([line]));
    }
    if let Some(others) = &chart.others {
        canvas.row(4, [cell(OTHERS).left(names).dim(), cell(others).right(totals)]);
    }
}

fn widest(cells: impl Iterator<Item = Cell>, room: usize) -> usize {
    cells.map(|cell| cell.width()).max().unwrap_or(0).min(room).max(1)
}

/// Colours the text by health, and adds a symbol for terminals and readers that cannot tell colours apart.
fn marked(health: Health, text: &str) -> Cell {
    let sign = match health {
        Health::Stuck => '✗',
        Health::Troubled => '!',
        Health::Flowing => '●',
        Health::Idle | Health::Unmeasured => '○',
    };
    cell(&format!("{sign} {text}")).styled(&colour(health)).bold()
}

fn colour(health: Health) -> Style {
    match health {
        Health::Stuck => Style::new().red(),
        Health::Troubled => Style::new().yellow(),
        Health::Flowing => Style::new().green(),
        Health::Idle | Health::Unmeasured => Style::new(),
    }
}
