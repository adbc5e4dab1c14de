//! The plan of a whole agent, which is a configuration that is ready to run. Comparing two plans' keys shows which
//! flows a reload must restart.

use std::collections::BTreeMap;

use weir_core::config;

use crate::connector::component::Context;
use crate::connector::source::CsvHeader;
use crate::topology::{ChannelLogs, FlowPlan};

pub struct AgentPlan {
    pub flows: Vec<FlowPlan>,
    pub context: Context,
    pub keys: ComponentKeys,
    pub logs: ChannelLogs,
}

/// The keys of each component, by kind and name. Interceptors are left out, since they change without a restart.
#[derive(Default)]
pub struct ComponentKeys {
    all: BTreeMap<(&'static str, String), Keys>,
    secrets: Vec<String>,
}

type Keys = Vec<(String, String)>;

impl ComponentKeys {
    pub fn of(agent: &config::Agent) -> Self {
        let (mut all, mut secrets) = (BTreeMap::new(), Vec::new());
        let config::Agent { sources, channels, sinks, sink_groups, .. } = agent;
        for (kind, sections) in [("source", sources), ("channel", channels), ("sink", sinks), ("group", sink_groups)] {
            for section in sections {
                secrets.extend(section.entries().filter(|(key, _)| config::is_secret(key)).map(|it| it.1.to_owned()));
                let entries = section.entries().filter(|(key, _)| key.split('.').next() != Some("interceptors"));
                // A source reads the header lines of CSV files for its interceptor.
                let entries = entries.chain(CsvHeader::columns(section).map(|columns| ("interceptors", columns)));
                let keys = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
                all.insert((kind, section.name().to_owned()), keys);
            }
        }
        Self { all, secrets }
    }

    /// The values of secret keys, such as passwords.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// Whether a source has the same keys in both configurations. Channels are compared too, because the reading end of
    /// a durable channel is a source with the channel's name and keys.
    pub fn have_same_source(&self, other: &Self, name: &str) -> bool {
        self.have_same(other, "source", name) && self.have_same(other, "channel", name)
    }

    pub fn have_same_flow(&self, other: &Self, flow: &FlowPlan) -> bool {
        flow.sources.iter().all(|source| self.have_same_source(other, &source.name))
            && flow.channels.iter().all(|channel| self.have_same(other, "channel", &channel.name))
            && flow.sinks.iter().all(|sink| self.have_same(other, "sink", &sink.name))
            && self.groups_of(flow) == other.groups_of(flow)
    }

    /// The keys of the sink groups that list one of the flow's sinks.
    fn groups_of(&self, flow: &FlowPlan) -> Vec<&Keys> {
        let is_own = |name: &str| flow.sinks.iter().any(|sink| sink.name == name);
        let lists_own = |(key, names): &(String, String)| key == "sinks" && names.split_whitespace().any(is_own);
        let groups = self.all.iter().filter(|((kind, _), _)| *kind == "group").map(|(_, keys)| keys);
        groups.filter(|keys| keys.iter().any(lists_own)).collect()
    }

    fn have_same(&self, other: &Self, kind: &'static str, name: &str) -> bool {
        let component = (kind, name.to_owned());
        self.all.get(&component) == other.all.get(&component)
    }
}
