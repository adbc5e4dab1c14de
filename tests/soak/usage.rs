//! Samples the agent's memory, descriptors, threads and mappings, and checks that they do not grow.

use std::time::Duration;
use std::{array, fmt, fs, thread};

struct Resource {
    name: &'static str,
    read: fn(u32) -> u64,
    /// Growth up to this amount counts as noise.
    slack: u64,
}

const RESOURCES: [Resource; 4] = [
    // File-backed pages are left out, because the kernel can reclaim them at any time.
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
    /// Takes the minimum of several readings, to leave out short peaks.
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

/// Compares the medians of the second and the last quarter of the samples, and prints them. The first quarter is a
/// warm-up.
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
