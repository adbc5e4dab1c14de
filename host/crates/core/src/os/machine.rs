//! This machine's number of cores and its names. Each name is looked up once, on first use.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

static HOSTNAME: LazyLock<String> = LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());

static ADDRESS: LazyLock<IpAddr> = LazyLock::new(|| {
    // Like Java, prefer IPv4.
    let addresses = dns_lookup::lookup_host(hostname()).into_iter().flatten();
    addresses.min_by_key(IpAddr::is_ipv6).unwrap_or(Ipv4Addr::LOCALHOST.into())
});

static FQDN: LazyLock<String> =
    LazyLock::new(|| dns_lookup::lookup_addr(&ADDRESS).unwrap_or_else(|_| HOSTNAME.clone()));

static FINGERPRINT: LazyLock<String> = LazyLock::new(|| {
    // Only physical interfaces count. A container's virtual interfaces get new addresses at each start.
    let interfaces = std::fs::read_dir("/sys/class/net").into_iter().flatten().flatten().map(|entry| entry.path());
    let addresses = interfaces.filter(|it| it.join("device").exists()).map(|it| it.join("address"));
    let mut parts = Vec::from_iter(addresses.chain(["/etc/machine-id".into()]).flat_map(std::fs::read));
    parts.sort();
    format!("{:.16x}", Sha256::digest(parts.concat()))
});

/// The number of cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn hostname() -> &'static str {
    &HOSTNAME
}

/// A digest of the machine id and the MAC addresses, which differs even between machines made from one image.
pub fn fingerprint() -> &'static str {
    &FINGERPRINT
}

/// The address that the host name resolves to.
pub fn address() -> IpAddr {
    *ADDRESS
}

pub fn fqdn() -> &'static str {
    &FQDN
}
