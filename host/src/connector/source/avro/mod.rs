//! The `avro` source: a server of Flume's RPC, for other agents and for applications.
//!
//! A request is acknowledged only after its events have been synced to the source's log on disk.

mod append;
mod ip_filter;
mod server;
mod session;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use weir_core::config::{Bytes, Section};

use self::ip_filter::IpFilter;
use self::server::{CallCounters, KnownProtocols, Server};
use super::push::{self, Inbox, Producer};
use super::{Description, SourcePlan, max_event_bytes};
use crate::connector::component::Context;
use crate::connector::protocol::avro_rpc::deflate;
use crate::connector::protocol::avro_rpc::frame::FrameReader;
use crate::connector::protocol::net::{Address, Binding, Limits, Listener, ServerTls};

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SourcePlan>> {
    let address = Address::read(keys, true);
    let (is_deflated, tls, filter) = (deflate::is_wanted(keys), ServerTls::read(keys, context), IpFilter::read(keys));
    keys.ignore(&["threads"], "`maxConnections` bounds the work.");
    let Bytes(max_request) = keys.or("maxRequestSize", "64MiB", "A larger request, once inflated, is refused.");
    let (limits, max_event_bytes, name) = (Limits::read(keys), max_event_bytes(keys), keys.name().to_owned());
    let avro = address.map(|address| Avro {
        // The session sets up TLS, not the listener, because TLS may be inside the compression.
        listener: Listener::new(&name, vec![address.clone()], limits, None),
        address,
        server: Arc::new(Server {
            name,
            is_deflated,
            tls,
            filter,
            frames: FrameReader::new(max_request as usize),
            max_event_bytes,
            known: KnownProtocols::default(),
            appends: CallCounters::default(),
            batches: CallCounters::default(),
        }),
    });
    push::plan(keys, avro)
}

struct Avro {
    address: Address,
    listener: Listener,
    server: Arc<Server>,
}

impl Producer for Avro {
    fn describe(&self) -> Description {
        let Server { name, is_deflated, tls, max_event_bytes, .. } = &*self.server;
        let transport = if tls.is_some() { "TLS" } else { "TCP" };
        let reads = vec![format!("{} ({transport}{})", self.address, if *is_deflated { ", deflated" } else { "" })];
        Description { name: name.clone(), r#type: "avro", reads, headers: None, max_event_bytes: *max_event_bytes }
    }

    fn bindings(&self) -> Vec<Binding<'_>> {
        self.listener.bindings()
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let (server, watched) = (self.server.clone(), inbox.clone());
        let serve = move |connection| session::serve(server.clone(), inbox.clone(), connection);
        self.listener.start(move || watched.is_closing(), serve).map(drop)
    }

    fn connect(&self) -> Result<String> {
        self.listener.probe().map(|_| format!("can listen on {}", self.address))
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        let (Server { appends, batches, .. }, count) = (&*self.server, |it: &AtomicU64| it.load(Ordering::Relaxed));
        vec![
            ("AppendReceivedCount", count(&appends.received)),
            ("AppendAcceptedCount", count(&appends.accepted)),
            ("AppendBatchReceivedCount", count(&batches.received)),
            ("AppendBatchAcceptedCount", count(&batches.accepted)),
            ("OpenConnectionCount", self.listener.open_connections()),
        ]
    }
}
