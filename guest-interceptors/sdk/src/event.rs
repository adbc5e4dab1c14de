//! The event that a guest reads and edits, and the outcomes that a guest can choose for the event.

use crate::output::Output;

/// What becomes of an event. [`Interceptor::intercept`](crate::Interceptor::intercept) returns an outcome for each
/// event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// Pass the event on, with its edits.
    Keep,
    /// Drop the event on purpose. Copies that were made with [`Event::emit`] are still passed on.
    Drop,
    /// Send the event to the dead letters, without its edits and with this reason. Copies that were made with
    /// [`Event::emit`] are discarded.
    Reject(String),
}

impl Outcome {
    /// Makes an [`Outcome::Reject`] from a `&str` or a `String`.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self::Reject(reason.into())
    }
}

/// One event of a batch: a body and its headers.
///
/// Reads always return the event as it arrived, even after an edit. For example, [`header`](Self::header) does not
/// return a value that [`set_header`](Self::set_header) has just set. In return, a body or a header can stay borrowed
/// during edits, so `event.set_body(&event.body()[1..])` needs no temporary copy.
pub struct Event<'a> {
    pub(crate) index: usize,
    pub(crate) output: Output<'a>,
}

impl<'a> Event<'a> {
    /// Returns the body as it arrived. The body may hold any bytes, and need not be UTF-8.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.output.input().bodies.get(self.index)
    }

    /// Returns a header's value as it arrived, or `None` if the event had no such header.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.output.input().column(name)?.value(self.index)
    }

    /// Returns the name and the value of every header that the event arrived with, in no particular order.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let index = self.index;
        self.output.input().headers.iter().filter_map(move |column| Some((column.name.as_str(), column.value(index)?)))
    }

    /// Adds a header, or replaces the value of an existing header.
    #[inline]
    pub fn set_header(&mut self, name: &str, value: &str) {
        self.output.set_header(name, Some(value));
    }

    /// Removes a header. Nothing happens if the event has no such header.
    pub fn remove_header(&mut self, name: &str) {
        self.output.set_header(name, None);
    }

    /// Replaces the body.
    pub fn set_body(&mut self, body: impl AsRef<[u8]>) {
        self.new_body().extend_from_slice(body.as_ref());
    }

    /// Returns an empty buffer, whose contents become the event's new body. The events of a batch reuse one buffer, so
    /// building a body here saves an allocation for each event.
    pub fn new_body(&mut self) -> &mut Vec<u8> {
        self.output.new_body()
    }

    /// Passes on a copy of the event, with the edits made so far. Later edits start again from the event as it arrived.
    ///
    /// To split an event, emit each part and then drop the original:
    ///
    /// ```
    /// # use weir_sdk::{Event, Outcome};
    /// fn split(event: &mut Event) -> Outcome {
    ///     for part in event.body().split(|&byte| byte == b',') {
    ///         event.set_body(part);
    ///         event.emit();
    ///     }
    ///     Outcome::Drop
    /// }
    /// ```
    #[inline]
    pub fn emit(&mut self) {
        self.output.commit(self.index);
    }
}
