//! Handles an `append` or `appendBatch` call, by writing the call's events to the source's log.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::timeout;

use super::server::Server;
use crate::connector::protocol::avro_rpc::event::{FlumeEvent, TOO_MANY_HEADERS};
use crate::connector::protocol::avro_rpc::reply::CallResult;
use crate::connector::protocol::avro_rpc::request::Events;
use crate::connector::source::push::{Inbox, Parcel};

/// How long a request waits for a full log, like the `keep-alive` of Flume's channels. The wait is well within a
/// client's timeout, so the client receives the refusal.
const WAIT_FOR_CAPACITY: Duration = Duration::from_secs(3);
/// How long a request waits for its sync. The wait is long because the events are already queued, so a refusal only
/// makes the client send duplicates.
const WAIT_FOR_DISK: Duration = Duration::from_secs(60);

pub async fn handle(server: &Server, inbox: &Inbox, parcel: &mut Parcel, mut events: Events<'_>) -> CallResult {
    let calls = if events.is_batch { &server.batches } else { &server.appends };
    calls.received.fetch_add(1, Ordering::Relaxed);
    if timeout(WAIT_FOR_CAPACITY, inbox.room()).await.is_ok() {
        let mut event = FlumeEvent::default();
        while events.read(&mut event) {
            // Tiny events take many times their size as log records, so a large request is queued in parts.
            if parcel.is_full() {
                inbox.put(parcel);
                inbox.room().await;
            }
            add(parcel, &event, server.max_event_bytes);
        }
        if timeout(WAIT_FOR_DISK, inbox.put(parcel).synced()).await == Ok(true) {
            calls.accepted.fetch_add(1, Ordering::Relaxed);
            return CallResult::Accepted;
        }
    }
    inbox.count("requests_deferred", 1);
    CallResult::Failed
}

fn add(parcel: &mut Parcel, event: &FlumeEvent, limit: usize) {
    if event.has_too_many_headers() {
        return parcel.reject(event.body, TOO_MANY_HEADERS.to_owned());
    }
    let headers = event.headers.iter();
    let size = event.body.len() + headers.clone().map(|(name, value)| name.len() + value.len()).sum::<usize>();
    if size > limit {
        let reason = format!("an event of {size} bytes, cut here, is over the limit of {limit}");
        return parcel
            .reject(&event.body[..event.body.len().min(limit)], format!("{reason} (help: raise maxEventSize)"));
    }
    parcel
        .push(event.body, headers.map(|(name, value)| (String::from_utf8_lossy(name), String::from_utf8_lossy(value))));
}
