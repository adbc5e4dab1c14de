//! A real HDFS cluster, which `scripts/cluster` runs on free loopback ports.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use super::cluster::Cluster;
use super::network::free_port;
use super::process::Process;
use super::web_hdfs;

/// The user that the servers and the tests act as. Agents run as an ordinary user, so that permissions apply to them.
pub const SUPERUSER: &str = "hdfs";

/// The servers that a cluster has.
#[derive(Clone, Copy)]
pub struct Layout {
    pub datanodes: usize,
    /// Adds a second NameNode. The two NameNodes form the name service `pair`.
    pub has_standby: bool,
    pub has_kerberos: bool,
}

impl Layout {
    pub const SMALLEST: Self = Self { datanodes: 1, has_standby: false, has_kerberos: false };
}

pub struct Hdfs {
    /// The RPC port of the first NameNode.
    pub port: u16,
    pub(super) layout: Layout,
    /// The RPC and HTTP ports of each NameNode.
    pub(super) namenodes: [(u16, u16); 2],
    /// The index in `namenodes` of the active NameNode.
    pub(super) active: AtomicUsize,
    pub(super) cluster: Cluster,
}

impl Hdfs {
    /// The cluster that all tests share, with one DataNode. A test that breaks servers must start an `OwnHdfs` instead.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Result<Hdfs, String>> = OnceLock::new();
        let started = SHARED.get_or_init(|| Self::start(Layout::SMALLEST));
        started.as_ref().unwrap_or_else(|log| panic!("HDFS did not start:\n{log}"))
    }

    pub(super) fn start(layout: Layout) -> Result<Self, String> {
        let cluster = Cluster::new("weir-hdfs-");
        let namenodes = [(); 2].map(|()| (free_port(), free_port()));
        let hdfs = Self { port: namenodes[0].0, layout, namenodes, active: 0.into(), cluster };

        let mut start = hdfs.script("hdfs");
        start.arg(layout.datanodes.to_string());
        let names = if layout.has_standby { &["HDFS", "HDFS_STANDBY"][..] } else { &["HDFS"] };
        for (name, (port, http_port)) in names.iter().zip(namenodes) {
            start.env(format!("{name}_PORT"), port.to_string()).env(format!("{name}_HTTP_PORT"), http_port.to_string());
        }
        if layout.has_kerberos {
            start.env("HDFS_KDC_PORT", free_port().to_string());
        }
        // The script has its own deadline, which does not count the time of its downloads.
        let started = start.output().unwrap();
        if started.status.success() { Ok(hdfs) } else { Err(String::from_utf8_lossy(&started.stderr).into()) }
    }

    pub fn url(&self) -> String {
        if self.layout.has_standby { "hdfs://pair".to_owned() } else { format!("hdfs://127.0.0.1:{}", self.port) }
    }

    /// The properties that a client needs in its Hadoop XML files to reach this cluster.
    pub fn client_keys(&self) -> Vec<(&'static str, String)> {
        let mut keys = vec![("fs.defaultFS", self.url())];
        if self.layout.has_standby {
            let [first, second] = self.namenodes.map(|(port, _)| format!("127.0.0.1:{port}"));
            keys.push(("dfs.ha.namenodes.pair", "nn1, nn2".to_owned()));
            keys.extend([("dfs.namenode.rpc-address.pair.nn1", first), ("dfs.namenode.rpc-address.pair.nn2", second)]);
        }
        if self.layout.has_kerberos {
            keys.push(("hadoop.security.authentication", "kerberos".to_owned()));
            keys.push(("dfs.data.transfer.protection", "privacy".to_owned()));
        }
        keys
    }

    /// The folder that holds the cluster's XML files.
    pub fn conf_dir(&self) -> PathBuf {
        self.cluster.dir.join("conf")
    }

    /// Runs Hadoop's shell, as in `hdfs dfs -text PATH`, and returns what it printed.
    #[track_caller]
    pub fn dfs(&self, args: &[&str]) -> String {
        self.run("dfs", args)
    }

    /// Runs one of Hadoop's tools, such as `DFSck`, and returns what it printed.
    #[track_caller]
    pub fn tool(&self, class: &str, args: &[&str]) -> String {
        self.run("hadoop", &[&[format!("org.apache.hadoop.hdfs.tools.{class}").as_str()], args].concat())
    }

    /// Creates a folder if it is missing, and sets its mode. A new folder belongs to the superuser.
    pub fn make_folder(&self, path: &str, mode: u32) {
        self.call("PUT", path, "MKDIRS").unwrap();
        self.call("PUT", path, &format!("SETPERMISSION&permission={mode:o}")).unwrap();
    }

    /// Lists a folder as WebHDFS `FileStatus` objects. A missing folder gives an empty list.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let Some(answer) = self.call("GET", path, "LISTSTATUS") else { return Vec::new() };
        serde_json::from_slice::<Value>(&answer).unwrap()["FileStatuses"]["FileStatus"].as_array().unwrap().clone()
    }

    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.call("GET", path, "OPEN")
    }

    /// Writes a file as the agents' user, and creates its parent folders.
    pub fn write(&self, path: &str, bytes: &[u8]) {
        web_hdfs::call(|| self.web_port(), "PUT", path, "CREATE&overwrite=true&user.name=weir", bytes).unwrap();
    }

    /// Calls a WebHDFS operation on the active NameNode. Returns `None` if the path does not exist.
    pub fn call(&self, method: &str, path: &str, operation: &str) -> Option<Vec<u8>> {
        web_hdfs::call(|| self.web_port(), method, path, operation, b"")
    }

    fn web_port(&self) -> u16 {
        self.namenodes[self.active.load(Ordering::SeqCst)].1
    }

    #[track_caller]
    pub(super) fn run(&self, action: &str, args: &[&str]) -> String {
        Process::spawn(self.script(action).args(args)).wait().expect_code(0).stdout
    }

    fn script(&self, action: &str) -> Command {
        let mut command = self.cluster.script(action);
        command.env("HADOOP_USER_NAME", SUPERUSER);
        command
    }
}
