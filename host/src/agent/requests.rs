//! Dispatches the requests that commands send over the control socket.

use anyhow::Result;
use serde_json::{Value, to_value};

use super::Agent;
use super::control::{Caller, Request};
use crate::flow::Flow;

impl Agent {
    /// Answers one request. Each call runs on its own thread, and may block.
    pub fn answer(&self, request: Request, caller: &Caller) -> Result<Value> {
        Ok(match request {
            Request::Identify => to_value(&self.options.identity)?,
            Request::Status => to_value(self.status())?,
            Request::AgentMetrics => to_value(self.metrics())?,
            Request::Swap { name, module, force } => to_value(self.swap(&name, &module, force)?)?,
            Request::Rollback { name } => to_value(self.rollback(&name)?)?,
            Request::Shadow(shadow) => to_value(self.shadow(&shadow, caller)?)?,
            Request::Tap(tap) => to_value(self.tap(&tap, caller)?)?,
            Request::DeadLetters(selection) => {
                let list = |flow: &Flow| flow.dead_letters()?.each_waiting(&selection, |letter| caller.report(&letter));
                to_value(self.each_flow(list).into_iter().collect::<Result<()>>()?)?
            }
            Request::Replay(replay) => {
                to_value(self.each_flow(|flow| flow.replay(&replay)).into_iter().collect::<Result<Vec<_>>>()?)?
            }
            Request::Purge(guests) => {
                self.sources().iter().for_each(|source| source.chain.purge(&guests));
                Value::Null
            }
            Request::Reload { force } => to_value(self.reload(force)?)?,
        })
    }
}
