//! The figures of a run, and how those of several runs are summarized and formatted.

use std::time::Duration;

pub const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy)]
pub struct Run {
    pub events: f64,
    pub time: Duration,
    /// User and system time.
    pub cpu: Duration,
    pub peak_memory: u64,
    /// The bytes stored per event.
    pub stored_bytes: Option<f64>,
}

impl Run {
    pub fn rate(&self) -> f64 {
        self.events / self.time.as_secs_f64()
    }

    pub fn cpu_micros_per_event(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.events
    }

    pub fn peak_mib(&self) -> f64 {
        self.peak_memory as f64 / MIB
    }
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = f64>) -> Self {
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(f64::total_cmp);
        let last = figures.len() - 1;
        Self { least: figures[0], median: figures[last / 2].midpoint(figures[last.div_ceil(2)]), most: figures[last] }
    }

    pub fn range(&self) -> String {
        format!("{} to {}", rounded(self.least), rounded(self.most))
    }
}

pub fn median(runs: &[Run], figure: fn(&Run) -> f64) -> f64 {
    Spread::of(runs.iter().map(figure)).median
}

/// Formats a figure with three significant digits.
pub fn rounded(figure: f64) -> String {
    if !figure.is_normal() {
        return figure.to_string();
    }
    let exponent = figure.abs().log10().floor() as i32 - 2;
    if exponent <= 0 {
        return format!("{figure:.*}", exponent.unsigned_abs() as usize);
    }
    let step = 10_f64.powi(exponent);
    let sign = if figure < 0.0 { "-" } else { "" };
    format!("{sign}{}", grouped(((figure.abs() / step).round() * step) as u64))
}

/// Formats a count with commas between the thousands.
pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}
