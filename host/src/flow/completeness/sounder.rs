//! Moves a flow's horizons on: it notes where the agent's own sources end, and waits until they are read to there.
//!
//! Kafka is left to the judge, since its partitions are the whole group's.

use std::time::{Duration, Instant};

use super::Horizon;
use crate::flow::{Flow, Mode};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// It lives for one attempt, since a rewind takes back what was read.
pub struct Sounder<'a> {
    flow: &'a Flow,
    /// When the sounding began, and how many sources have noted their ends since.
    sounding: Option<(Instant, usize)>,
    retry_at: Instant,
}

impl<'a> Sounder<'a> {
    pub fn new(flow: &'a Flow) -> Self {
        Self { flow, sounding: None, retry_at: Instant::now() }
    }

    /// A moment by which all that had arrived has been read. The next checkpoint must [`Self::confirm`] it.
    pub fn step(&mut self) -> Option<Instant> {
        // A drain reads nothing that came after it began.
        let may_sound = self.flow.reads_sources && matches!(self.flow.mode, Mode::Follow);
        if !may_sound || !self.horizons().any(Horizon::is_wanted) || Instant::now() < self.retry_at {
            return None;
        }
        self.sound().inspect_err(|reason| self.horizons().for_each(|horizon| horizon.hinder(reason))).ok()
    }

    pub fn confirm(&mut self, moment: Instant) {
        self.sounding = None;
        self.horizons().for_each(|horizon| horizon.reach(moment));
    }

    fn sound(&mut self) -> Result<Instant, String> {
        let flow = self.flow;
        let (begun, noted) = self.sounding.get_or_insert_with(|| (Instant::now(), 0));
        if let Some(upstream) = &flow.completion.upstream {
            upstream.reaches(*begun)?;
        }
        let sources = || flow.plan.sources.iter().zip(&flow.sources).filter(|it| !it.0.plan.is_shared());
        for (planned, source) in sources().skip(*noted) {
            if let Err(error) = source.lock().note_end() {
                self.retry_at = Instant::now() + RETRY_AFTER;
                return Err(format!("{} cannot tell what has arrived: {error:#}", planned.name));
            }
            *noted += 1;
        }
        match sources().find(|(_, source)| !source.lock().has_read_to_noted_end()) {
            Some((planned, _)) => Err(format!("{} has not read all that had arrived", planned.name)),
            None => Ok(*begun),
        }
    }

    fn horizons(&self) -> impl Iterator<Item = &'a Horizon> {
        let completion = &self.flow.completion;
        completion.downstream.iter().chain([&completion.own]).map(|horizon| &**horizon)
    }
}
