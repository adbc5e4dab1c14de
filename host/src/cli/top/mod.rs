//! `weir top`, which shows a running agent's overview in the terminal.

mod canvas;
mod frame;
mod screen;

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use console::Term;
use crossbeam_channel::{Receiver, bounded, select};
use screen::Screen;
use weir_core::metrics::AgentMetrics;

use super::target::Target;
use crate::agent::control::{Client, Request};
use crate::agent::overview::{Overview, Rates};
use crate::agent::stop_on_signals;

const BETWEEN_READINGS: Duration = Duration::from_secs(1);
/// After this long without a reply, the screen says that the agent does not answer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How often signals and the terminal's size are checked.
const TICK: Duration = Duration::from_millis(100);
/// The width of the output when it does not go to a terminal.
const PLAIN_WIDTH: usize = 120;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one reading as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let agent = arguments.target.connect()?;
    let metrics: AgentMetrics = agent.ask(&Request::AgentMetrics)?;
    if arguments.json {
        return Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&metrics)?)?);
    }
    let mut rates = Rates::default();
    let first = Overview::of(&metrics, &mut rates);
    if Term::stdout().is_term() && !console::is_dumb() {
        return follow(first, &readings(agent, rates));
    }
    thread::sleep(BETWEEN_READINGS);
    let lines = frame::draw(&Overview::of(&agent.ask(&Request::AgentMetrics)?, &mut rates), None, PLAIN_WIDTH);
    Ok(writeln!(io::stdout(), "{}", lines.join("\n"))?)
}

/// Polls the agent on a thread, so that a frozen agent does not freeze the keyboard. An agent that restarts is found
/// again.
fn readings(agent: Client, mut rates: Rates) -> Receiver<Result<Overview>> {
    let (sender, receiver) = bounded(1);
    thread::spawn(move || {
        loop {
            thread::sleep(BETWEEN_READINGS);
            if sender.send(agent.ask(&Request::AgentMetrics).map(|metrics| Overview::of(&metrics, &mut rates))).is_err()
            {
                return;
            }
        }
    });
    receiver
}

fn follow(mut overview: Overview, readings: &Receiver<Result<Overview>>) -> Result<()> {
    let stop = stop_on_signals()?;
    let mut screen = Screen::open()?;
    let keys = screen.keys();
    let (mut heard, mut has_failed, mut drawn) = (Instant::now(), false, None);
    while !stop.load(Ordering::Relaxed) {
        let silence = Some(heard.elapsed()).filter(|silence| has_failed || *silence > REQUEST_TIMEOUT);
        let state = Some((heard, silence.map(|it| it.as_secs()), screen.size()));
        if std::mem::replace(&mut drawn, state) != state {
            screen.show(frame::draw(&overview, silence, screen.size().1))?;
        }
        select! {
            recv(readings) -> reading => match reading.map_err(|_| anyhow!("cannot read the agent any more"))? {
                Ok(fresh) => (overview, heard, has_failed) = (fresh, Instant::now(), false),
                Err(_) => has_failed = true,
            },
            recv(keys) -> key => match key {
                Ok(key) => screen.scroll(&key)?,
                Err(_) => break,
            },
            default(TICK) => {}
        }
    }
    Ok(())
}
