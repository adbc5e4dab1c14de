//! What the agent holds, and whether that is level.

use std::time::Duration;
use std::{array, fmt, fs, thread};

struct Resource {
    name: &'static str,
    read: fn(u32) -> u64,
    /// How much growth is only noise.
    slack: u64,
}

const RESOURCES: [Resource; 4] = [
    // Pages of files are left out, since the system takes those back when it likes.
    Resource { name: "memory KiB", read: |pid| status(pid, "RssAnon:") + status(pid, "VmSwap:"), slack: 4096 },
    Resource {
        name: "descriptors",
        read: |pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64,
        slack: 5,
    },
    Resource { name: "threads", read: |pid| status(pid, "Threads:"), slack: 2 },
    Resource { name: "mappings", read: |pid| text(pid, "maps").lines().count() as u64, slack: 24 },
];

pub struct Usage([u64; RESOURCES.len()]);

impl Usage {
    /// The least of several looks, which leaves out what is only passing.
    pub fn at_rest(pid: u32) -> Self {
        let mut least = [u64::MAX; RESOURCES.len()];
        for _ in 0..10 {
            least = array::from_fn(|index| least[index].min((RESOURCES[index].read)(pid)));
            thread::sleep(Duration::from_millis(50));
        }
        Self(least)
    }

    pub fn heading() -> String {
        RESOURCES.iter().map(|resource| format!("{:>12}", resource.name)).collect()
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|amount| write!(out, "{amount:>12}"))
    }
}

/// The first quarter is the warm-up. It compares the medians of the second and the last, and prints them.
pub fn is_level(samples: &[Usage]) -> bool {
    let quarter = samples.len() / 4;
    let mut is_level = true;
    for (index, Resource { name, slack, .. }) in RESOURCES.iter().enumerate() {
        let [early, late] = [quarter, samples.len() - quarter].map(|start| {
            let mut amounts = Vec::from_iter(samples[start..start + quarter].iter().map(|usage| usage.0[index]));
            amounts.sort_unstable();
            amounts[quarter / 2]
        });
        let grows = late > early + slack;
        println!(
            "{name:<12} {early:>7} to {late:>7}, and may grow by {slack}: {}",
            if grows { "GROWS" } else { "level" }
        );
        is_level &= !grows;
    }
    is_level
}

fn status(pid: u32, label: &str) -> u64 {
    let status = text(pid, "status");
    let value = status.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

fn text(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap()
}
