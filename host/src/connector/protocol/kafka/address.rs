//! Checks the `host:port` address of a broker or of a ZooKeeper server.

pub fn is_address(server: &str) -> bool {
    server.rsplit_once(':').is_some_and(|(host, port)| {
        let is_host = !host.is_empty() && host.chars().all(|it| it.is_ascii_alphanumeric() || "-._%:[]".contains(it));
        is_host && port.parse::<u16>().is_ok_and(|port| port > 0)
    })
}
