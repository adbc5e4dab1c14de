//! A table of labelled networks. If several networks hold an address, the smallest network gives the label.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

#[derive(Default)]
pub struct Networks {
    labels: HashMap<IpNet, String>,
    /// A lookup tries each prefix length that the table uses, so its cost does not grow with the number of networks.
    prefix_lengths: BTreeSet<u8>,
}

impl Networks {
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(file).map_err(|_| "the file is not UTF-8")?;
        let mut networks = Self::default();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
            // A spreadsheet saves an empty row as a line of commas.
            if !line.starts_with('#') && !line.trim_matches(',').is_empty() {
                networks.add(line).map_err(|problem| format!("line {number}: {problem}"))?;
            }
        }
        Ok(networks)
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let cells = line.split_once(',').map(|cells| <[_; 2]>::from(cells).map(|cell| cell.trim().trim_matches('"')));
        let [text, label] = cells.filter(|[_, label]| !label.is_empty()).ok_or("it has no comma and label")?;
        let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let network = network.map_err(|_| format!("\"{text}\" is not a network"))?.trunc();
        self.prefix_lengths.insert(network.prefix_len());
        match self.labels.insert(network, label.to_owned()) {
            Some(earlier) if earlier != label => Err(format!("{network} is both {earlier} and {label}")),
            _ => Ok(()),
        }
    }

    pub fn label_of(&self, address: IpAddr) -> Option<&str> {
        // A server that listens on IPv6 logs an IPv4 client as ::ffff:192.0.2.7.
        let address = address.to_canonical();
        let mut around = self.prefix_lengths.iter().rev().filter_map(|&length| IpNet::new(address, length).ok());
        around.find_map(|network| self.labels.get(&network.trunc())).map(String::as_str)
    }
}
