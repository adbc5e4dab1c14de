//! Flume's `ipFilterRules`. The first rule that matches a client decides.
//!
//! As in Flume, a client that matches no rule is admitted. The exception is a list with only `allow` rules, which
//! admits only the clients that it names.

use std::cell::LazyCell;
use std::net::IpAddr;

use fancy_regex::Regex;
use weir_core::config::{Invalid, Section, Value};

use crate::connector::protocol::net::peer::{confirmed_name, ip};

const RULES: &str = "ipFilterRules";

#[derive(Default)]
pub struct IpFilter(Vec<Rule>);

struct Rule {
    allows: bool,
    pattern: Pattern,
}

enum Pattern {
    Address(Regex),
    Name(Regex),
    /// `name:localhost`, which stands for this machine.
    Local,
}

impl IpFilter {
    pub fn read(keys: &mut Section) -> Self {
        let is_on = keys.flag("ipFilter", false, "Lets clients in by `ipFilterRules`.");
        const MEANING: &str = "Such as `allow:ip:10.1.*,allow:name:localhost`. The first match decides. \
                               If all rules allow, other clients are denied.";
        if is_on {
            return keys.required(RULES, MEANING).unwrap_or_default();
        }
        if keys.optional::<String>(RULES, "", MEANING).is_some() && !keys.has("ipFilter") {
            keys.warn(RULES, Invalid::new("the filter is off, so every client is let in", "set ipFilter = true"));
        }
        Self::default()
    }

    /// Whether the client may connect. `local` is the address that the client connected to. A name rule may block on
    /// DNS.
    pub fn admits(&self, peer: IpAddr, local: IpAddr) -> bool {
        self.admits_named(peer, local, || confirmed_name(peer).unwrap_or_else(|| peer.to_string()))
    }

    fn admits_named(&self, peer: IpAddr, local: IpAddr, name: impl FnOnce() -> String) -> bool {
        let name = LazyCell::new(name);
        let is_match = |pattern: &Regex, text: &str| pattern.is_match(text).unwrap_or(false);
        let decisive = self.0.iter().find(|rule| match &rule.pattern {
            Pattern::Address(pattern) => is_match(pattern, &peer.to_string()) || is_match(pattern, &ip(peer)),
            Pattern::Name(pattern) => is_match(pattern, &name),
            Pattern::Local => peer.is_loopback() || peer == local.to_canonical(),
        });
        let is_allow_list = !self.0.is_empty() && self.0.iter().all(|rule| rule.allows);
        decisive.map_or(!is_allow_list, |rule| rule.allows)
    }
}

impl Value for IpFilter {
    const KIND: &'static str = "rules";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let rules = text.trim_end_matches([',', ' ']).split(',').map(str::trim);
        rules.map(Rule::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Rule {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let help = "write allow or deny, then ip or name, then a pattern with * and ?, as in allow:ip:10.1.*";
        let invalid = || Invalid::new(format!("{text:?} is not a rule"), help);
        let lower = text.to_lowercase();
        let [action @ ("allow" | "deny"), kind, pattern] = lower.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return Err(invalid());
        };
        // Such a pattern would match no client, so a rule that was meant to deny would admit everyone.
        if pattern.is_empty() || pattern.contains(['/', ' ']) {
            return Err(invalid());
        }
        let wildcards = pattern.replace('.', r"\.").replace('*', ".*").replace('?', ".");
        let regex = Regex::new(&format!("(?i)^(?:{wildcards})$")).map_err(|_| invalid())?;
        let pattern = match kind {
            "ip" => Pattern::Address(regex),
            "name" if pattern == "localhost" => Pattern::Local,
            "name" => Pattern::Name(regex),
            _ => return Err(invalid()),
        };
        Ok(Self { allows: action == "allow", pattern })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_decides() {
        for (rules, peer, is_admitted) in [
            ("allow:ip:10.1.*, deny:ip:*", "10.1.2.3", true),
            ("allow:ip:10.1.*, deny:ip:*", "10.11.2.3", false),
            ("allow:ip:10.1.*", "10.1.2.3", true),
            ("allow:ip:10.1.*, allow:name:localhost", "10.2.2.3", false),
            ("allow:ip:10.1.2.3, deny:ip:10.1.*", "10.2.2.3", true),
            ("deny:ip:*,allow:ip:10.1.*", "10.1.2.3", false),
            ("DENY:IP:10.1.2.?,", "10.1.2.3", false),
            ("deny:ip:10.1.2.?", "10.1.2.34", true),
            ("deny:ip:0:0:0:0:0:0:0:1", "::1", false),
            ("deny:ip:::1", "::1", false),
            ("allow:name:localhost,deny:ip:*", "127.0.0.1", true),
            ("allow:name:localhost,deny:ip:*", "10.0.0.1", true),
            ("allow:name:localhost,deny:ip:*", "10.0.0.2", false),
            ("deny:name:web?.example.*", "10.0.0.2", false),
            ("deny:name:example.*", "10.0.0.2", true),
        ] {
            let (filter, local) = (IpFilter::parse(rules).unwrap(), "10.0.0.1".parse().unwrap());
            let admitted = filter.admits_named(peer.parse().unwrap(), local, || "Web1.example.com".to_owned());
            assert_eq!(admitted, is_admitted, "{rules} on {peer}");
        }
    }

    #[test]
    fn a_rule_that_could_match_nobody_is_refused() {
        for rules in ["", "allow", "allow:ip:", "let:ip:*", "deny:host:a", "deny:ip:10.0.0.0/8", "allow:ip:1 deny:ip:*"]
        {
            assert!(IpFilter::parse(rules).is_err(), "{rules}");
        }
    }
}
