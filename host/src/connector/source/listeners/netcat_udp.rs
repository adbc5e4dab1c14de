//! The `netcatudp` source, which makes an event of the first line of each datagram. Nothing is acknowledged.

use std::net::SocketAddr;

use anyhow::Result;
use weir_core::config::Section;

use super::datagrams;
use crate::connector::component::Context;
use crate::connector::protocol::net::{Address, Binding, peer};
use crate::connector::source::push::{self, Inbox, Producer};
use crate::connector::source::{Description, SourcePlan};

struct NetcatUdp {
    name: String,
    address: Address,
    sender_header: Option<String>,
}

pub fn configure(keys: &mut Section, _: &Context) -> Option<Box<dyn SourcePlan>> {
    let address = Address::read(keys, false);
    // Flume's code reads the first of these keys, and Flume's guide names the second.
    let [in_code, in_guide] = ["remoteAddress", "remoteAddressHeader"]
        .map(|key| keys.optional(key, "", "A header for the sender's address, such as `/10.0.0.7:5678`."));
    let (name, sender_header) = (keys.name().to_owned(), in_code.or(in_guide));
    push::plan(keys, address.map(|address| NetcatUdp { name, address, sender_header }))
}

impl Producer for NetcatUdp {
    fn describe(&self) -> Description {
        Description {
            name: self.name.clone(),
            r#type: "netcatudp",
            reads: vec![datagrams::describe(&self.address)],
            headers: Some(self.sender_header.iter().cloned().collect()),
            max_event_bytes: datagrams::LARGEST,
        }
    }

    fn bindings(&self) -> Vec<Binding<'_>> {
        vec![Binding::Udp(&self.address)]
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let header = self.sender_header.clone();
        let mut last: Option<(SocketAddr, String)> = None;
        datagrams::start(&self.name, &self.address, inbox, move |datagram, sender, parcel| {
            let body = datagrams::first_line(datagram, parcel);
            let Some(header) = &header else { return parcel.push_body(body) };
            last.take_if(|(known, _)| *known != sender);
            let (_, written) = last.get_or_insert_with(|| (sender, peer::socket(sender)));
            parcel.push(body, [(header, written)]);
        })
    }

    fn connect(&self) -> Result<String> {
        datagrams::probe(&self.address)
    }

    fn sampler(&self) -> Option<push::Sampler<'_>> {
        let headers = self.sender_header.as_ref().map(|header| (header, "/127.0.0.1:0"));
        Some(datagrams::sampler(move |datagram, parcel| {
            let body = datagrams::first_line(datagram, parcel);
            parcel.push(body, headers);
        }))
    }
}
