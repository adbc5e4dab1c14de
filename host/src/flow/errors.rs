//! What an error that ends an attempt means to the flow, and which component is to blame for it.

use anyhow::Error;
use weir_core::fault::{Fatal, InComponent};
use weir_storage::ledger::LedgerError;
use weir_storage::store::Kind;

use crate::topology::FlowPlan;

/// A sink has failed and the flow can do without it, so the next attempt starts at once.
#[derive(Debug, thiserror::Error)]
#[error("a sink is left out")]
pub struct SinkExcluded;

/// Whether another writer has fenced this flow's writer, and has taken over its files.
pub fn is_fenced(error: &Error) -> bool {
    matches!(error.downcast_ref(), Some(LedgerError::Fenced))
}

/// Whether a file has vanished. The file may have held committed events, which the next writer finds out.
pub fn is_missing_file(error: &Error) -> bool {
    matches!(error.downcast_ref(), Some(LedgerError::Store(error)) if error.kind == Kind::NotFound)
}

/// Whether only an operator can put the error right, so that a retry is of no use.
pub fn is_fatal(error: &Error) -> bool {
    error.is::<Fatal>()
        || matches!(error.downcast_ref(), Some(LedgerError::MissingTable { .. } | LedgerError::TooNew(..)))
}

/// Returns the component that is to blame, if there is one, and the cause without the component's name.
pub fn blame(error: &Error, plan: &FlowPlan) -> (Option<String>, String) {
    if let Some(InComponent(component)) = error.downcast_ref() {
        let causes = Vec::from_iter(error.chain().skip(1).map(ToString::to_string));
        return (Some(component.clone()), causes.join(": "));
    }
    // Sources and interceptors write their own names at the start of their messages.
    let message = format!("{error:#}");
    let mut names = plan.sources.iter().flat_map(|it| [vec![it.name.clone()], it.chain.interceptors()].concat());
    let named = names.find_map(|name| {
        let cause = message.strip_prefix(&name)?.strip_prefix(": ")?;
        Some((Some(name), cause.to_owned()))
    });
    named.unwrap_or((None, message))
}
