//! Tests the guest natively, on the SDK's test host.

use weir_sdk::testing::{TestEvent, TestHost};

use crate::IpLookup;

fn host_with(networks: &str) -> TestHost {
    let host = TestHost::new();
    host.grant("networks", networks);
    host
}

fn from(address: &str) -> TestEvent {
    TestEvent::new("GET /").with_header("ip", address)
}

#[test]
fn the_smallest_network_that_holds_the_address_gives_the_label() {
    let host = host_with(include_str!("../networks.csv"));
    let mut guest = host.configure::<IpLookup>(&[]).unwrap();
    for (address, region) in [
        ("192.0.2.127", "north"),
        ("192.0.2.128", "north-office"),
        ("::ffff:192.0.2.7", "north"),
        ("2001:DB8:1::1", "south"),
        ("192.0.3.0", "unknown"),
    ] {
        assert_eq!(guest.intercept_one(from(address)).header("region"), Some(region), "{address}");
    }
    assert_eq!(host.counter("unlisted"), 1);
    assert_eq!(guest.intercept_one(from("localhost")).reason(), "the header ip holds no IP address");
}

#[test]
fn the_file_may_come_from_a_spreadsheet() {
    let host = host_with("\u{feff}# network,label\r\n\r\n,\r\n192.0.2.9/24 ,\"Ely, UK\"\r\n198.51.100.1,one");
    let fates = host.configure::<IpLookup>(&[]).unwrap().intercept([from("192.0.2.1"), from("198.51.100.1")]);
    assert_eq!([fates[0].header("region"), fates[1].header("region")], [Some("Ely, UK"), Some("one")]);
}

#[test]
fn a_bad_file_stops_the_guest_from_starting() {
    assert!(TestHost::new().refusal::<IpLookup>(&[]).starts_with("wasm.data.networks: it is required"));
    for (file, problem) in [
        ("192.0.2.0/33,a", "\"192.0.2.0/33\" is not a network"),
        ("192.0.2.0/24;a", "line 1: it has no comma"),
        ("192.0.2.0/24,a\n192.0.2.1/24,b", "line 2: 192.0.2.0/24 is both a and b"),
    ] {
        assert!(host_with(file).refusal::<IpLookup>(&[]).contains(problem), "{file}");
    }
}
