//! The state that the connections of one `avro` source share.

use std::sync::atomic::AtomicU64;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::ip_filter::IpFilter;
use crate::connector::protocol::avro_rpc::frame::Room;
use crate::connector::protocol::avro_rpc::protocol::{self, HASH, Hash};
use crate::connector::protocol::avro_rpc::reply::Match;
use crate::connector::protocol::avro_rpc::request::Hello;
use crate::connector::protocol::net::ServerTls;

pub struct Server {
    pub name: String,
    pub is_deflated: bool,
    pub tls: Option<ServerTls>,
    pub filter: IpFilter,
    pub room: Room,
    pub max_event_bytes: usize,
    pub known: KnownProtocols,
    pub appends: Calls,
    pub batches: Calls,
}

/// Flume's counters for one kind of call.
#[derive(Default)]
pub struct Calls {
    pub received: AtomicU64,
    pub accepted: AtomicU64,
}

/// The hashes of the protocols that clients have sent, so that a later connection need not send its protocol again.
#[derive(Default)]
pub struct KnownProtocols(Mutex<HashSet<Hash>>);

impl KnownProtocols {
    pub fn settle(&self, hello: &Hello) -> Result<Match, &'static str> {
        match hello.client_protocol {
            Some(text) if !protocol::has_flumes_events(text) => return Err("the client's protocol is not Flume's"),
            Some(_) => {
                let mut known = self.0.lock();
                if known.len() >= 100 {
                    known.clear();
                }
                known.insert(hello.client_hash);
            }
            None if hello.client_hash == *HASH || self.0.lock().contains(&hello.client_hash) => {}
            None => return Ok(Match::None),
        }
        Ok(if hello.server_hash == *HASH { Match::Both } else { Match::Client })
    }
}

