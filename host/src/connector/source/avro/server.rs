//! The state that the connections of one `avro` source share.

use std::sync::atomic::AtomicU64;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::ip_filter::IpFilter;
use crate::connector::protocol::avro_rpc::frame::FrameReader;
use crate::connector::protocol::avro_rpc::protocol::{self, HASH, Hash};
use crate::connector::protocol::avro_rpc::reply::HandshakeMatch;
use crate::connector::protocol::avro_rpc::request::HandshakeRequest;
use crate::connector::protocol::net::ServerTls;

pub struct Server {
    pub name: String,
    pub is_deflated: bool,
    pub tls: Option<ServerTls>,
    pub filter: IpFilter,
    pub frames: FrameReader,
    pub max_event_bytes: usize,
    pub known: KnownProtocols,
    pub appends: CallCounters,
    pub batches: CallCounters,
}

/// Flume's counters for one kind of call.
#[derive(Default)]
pub struct CallCounters {
    pub received: AtomicU64,
    pub accepted: AtomicU64,
}

/// The hashes of the protocols that clients have sent, so that a later connection need not send its protocol again.
#[derive(Default)]
pub struct KnownProtocols(Mutex<HashSet<Hash>>);

impl KnownProtocols {
    pub fn negotiate(&self, handshake: &HandshakeRequest) -> Result<HandshakeMatch, &'static str> {
        match handshake.client_protocol {
            Some(text) if !protocol::has_flumes_events(text) => return Err("the client's protocol is not Flume's"),
            Some(_) => {
                let mut known = self.0.lock();
                if known.len() >= 100 {
                    known.clear();
                }
                known.insert(handshake.client_hash);
            }
            None if handshake.client_hash == *HASH || self.0.lock().contains(&handshake.client_hash) => {}
            None => return Ok(HandshakeMatch::None),
        }
        Ok(if handshake.server_hash == *HASH { HandshakeMatch::Both } else { HandshakeMatch::Client })
    }
}
