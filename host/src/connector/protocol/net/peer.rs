//! A client's address and name, as Java writes them.

use std::net::{IpAddr, SocketAddr};

/// Java leaves out no zeros of an IPv6 address.
pub fn ip(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
    }
}

pub fn socket(address: SocketAddr) -> String {
    let (host, port) = (ip(address.ip()), address.port());
    if address.is_ipv6() { format!("/[{host}]:{port}") } else { format!("/{host}:{port}") }
}

/// Looks up the address's name in DNS, which blocks. The name counts only if it resolves back to the address, because
/// the owner of an address can give it any name.
pub fn confirmed_name(address: IpAddr) -> Option<String> {
    let name = dns_lookup::lookup_addr(&address).ok()?;
    dns_lookup::lookup_host(&name).ok()?.any(|found| found == address).then_some(name)
}

/// Returns the confirmed name, or else the address as text. The lookup blocks.
pub fn hostname(address: IpAddr) -> String {
    confirmed_name(address).unwrap_or_else(|| ip(address))
}
