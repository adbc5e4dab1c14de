//! An HDFS cluster that belongs to one test, which may kill, freeze and restart its nodes. Nodes are numbered from 1.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::Ordering;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::hdfs::{Hdfs, Layout};
use super::store::Store;
use super::wait::wait_until;
use super::web_hdfs::bean;

/// The cluster's servers stop when this value is dropped.
pub struct OwnHdfs(&'static Hdfs);

impl OwnHdfs {
    pub fn start(layout: Layout) -> Self {
        Self(Box::leak(Box::new(Hdfs::start(layout).unwrap_or_else(|log| panic!("HDFS did not start:\n{log}")))))
    }

    pub fn store(&self) -> Store {
        Store::Hdfs(self.0)
    }

    /// Kills a DataNode. The NameNode goes on offering the dead node to clients for ten minutes.
    pub fn kill_datanode(&self, number: usize) {
        self.kill(&format!("datanode{number}"));
    }

    /// Starts a DataNode, and waits until the active NameNode has its block report.
    pub fn start_datanode(&self, number: usize) {
        let reports = || self.log_of(&self.active_name()).matches("hasStaleStorage").count();
        let before = reports();
        self.run("datanode", &[&number.to_string()]);
        wait_until("the DataNode's block report", || reports() > before);
    }

    /// Stops a DataNode with SIGSTOP. Its connections stay open and silent, like those of a host that has lost power.
    pub fn freeze_datanode(&self, number: usize) {
        self.signal(&format!("datanode{number}"), Signal::STOP);
    }

    pub fn thaw_datanode(&self, number: usize) {
        self.signal(&format!("datanode{number}"), Signal::CONT);
    }

    /// The number of times that the DataNodes have synced a block to disk.
    pub fn fsyncs(&self) -> u64 {
        let namenode = format!("127.0.0.1:{}", self.namenodes[self.active() - 1].1);
        let live = bean(&namenode, "service=NameNode,name=NameNodeInfo")["LiveNodes"].take();
        let nodes: BTreeMap<String, Value> = serde_json::from_str(live.as_str().unwrap()).unwrap();
        let activity =
            |node: &Value| bean(node["infoAddr"].as_str().unwrap(), "service=DataNode,name=DataNodeActivity*");
        nodes.values().map(|node| activity(node)["FsyncCount"].as_u64().unwrap()).sum()
    }

    /// Kills the active NameNode, and starts it again. The NameNode may still be in safe mode when this returns.
    pub fn restart_namenode(&self) {
        self.kill(&self.active_name());
        self.run("namenode", &[&self.active().to_string()]);
        if self.layout.has_standby {
            self.activate(self.active());
        }
    }

    pub fn set_safe_mode(&self, is_on: bool) {
        self.tool(
            "DFSAdmin",
            &["-fs", &self.url_of(self.active()), "-safemode", if is_on { "enter" } else { "leave" }],
        );
    }

    /// Performs an orderly failover. `meanwhile` runs while both NameNodes are standbys.
    pub fn fail_over(&self, meanwhile: impl FnOnce()) {
        self.tool("DFSHAAdmin", &["-transitionToStandby", &format!("nn{}", self.active())]);
        meanwhile();
        self.activate(self.standby());
    }

    /// Freezes the active NameNode with its connections open, and activates the standby. Then runs `meanwhile`, and
    /// kills the frozen NameNode.
    pub fn lose_active_namenode(&self, meanwhile: impl FnOnce()) {
        let lost = self.active_name();
        self.signal(&lost, Signal::STOP);
        self.activate(self.standby());
        meanwhile();
        // The tests read through Hadoop's own client, which would hang on the frozen NameNode.
        self.kill(&lost);
    }

    pub fn standby(&self) -> usize {
        3 - self.active()
    }

    /// The address of one NameNode, not of the name service.
    pub fn url_of(&self, namenode: usize) -> String {
        format!("hdfs://127.0.0.1:{}", self.namenodes[namenode - 1].0)
    }

    fn active(&self) -> usize {
        self.active.load(Ordering::SeqCst) + 1
    }

    fn active_name(&self) -> String {
        format!("namenode{}", self.active())
    }

    fn activate(&self, namenode: usize) {
        // `--forceactive` lets the transition proceed although the other NameNode does not answer.
        self.tool("DFSHAAdmin", &["-transitionToActive", "--forceactive", &format!("nn{namenode}")]);
        self.active.store(namenode - 1, Ordering::SeqCst);
    }

    fn kill(&self, server: &str) {
        let pid = self.signal(server, Signal::KILL);
        // The server's ports and locks are free only after its last thread has exited.
        let threads = || fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
        let is_running = || fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
        wait_until("the server to die", || threads() <= 1 && !is_running());
    }

    fn signal(&self, server: &str, signal: Signal) -> i32 {
        let pid = fs::read_to_string(self.cluster.dir.join(format!("{server}.pid"))).unwrap().trim().parse().unwrap();
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        assert!(command.contains(self.cluster.dir.to_str().unwrap()), "{server} is not running");
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
        pid
    }

    fn log_of(&self, server: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.cluster.dir.join(format!("{server}.log"))).unwrap_or_default())
            .into_owned()
    }
}

impl Deref for OwnHdfs {
    type Target = Hdfs;

    fn deref(&self) -> &Hdfs {
        self.0
    }
}

impl Drop for OwnHdfs {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log_of(&self.active_name());
            let lines: Vec<_> = log.lines().filter(|line| !line.starts_with('\t')).collect();
            println!("-- the NameNode:\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
        self.cluster.stop();
    }
}
