//! A real broker, which `scripts/cluster` runs on free loopback ports, and jobs that read from it.

pub mod contents;
mod jobs;
mod topic;

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rdkafka::ClientConfig;

pub use self::topic::Topic;
use super::cluster::Cluster;
use super::network::free_port;
use super::wait::wait_until;

pub struct Kafka {
    port: u16,
    controller_port: u16,
    settings: Vec<String>,
    cluster: Cluster,
}

impl Kafka {
    /// The broker of all the tests that do it no harm.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Kafka> = LazyLock::new(Kafka::start);
        &SHARED
    }

    pub fn start() -> Self {
        Self::start_with(&[], &[])
    }

    /// With listeners such as `SSL://127.0.0.1:9093` besides the plain one, and what else `scripts/cluster` takes.
    pub fn start_with(listeners: &[String], settings: &[String]) -> Self {
        Self::launch(|port, controller_port| {
            let own = format!("listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}");
            [settings, &[[&[own], listeners].concat().join(",")]].concat()
        })
    }

    /// `settings` is given the broker's port and the controller's.
    fn launch(settings: impl FnOnce(u16, u16) -> Vec<String>) -> Self {
        let (port, controller_port) = (free_port(), free_port());
        let settings = settings(port, controller_port);
        let kafka = Self { port, controller_port, settings, cluster: Cluster::new("weir-kafka-") };
        kafka.revive();
        kafka
    }

    /// A second broker of this cluster, with the id 2.
    pub fn add_broker(&self) -> Self {
        let voter = format!("controller.quorum.voters=1@127.0.0.1:{}", self.controller_port);
        let roles = ["process.roles=broker".to_owned(), "node.id=2".to_owned(), voter];
        Self::launch(|port, _| [&roles[..], &[format!("listeners=PLAINTEXT://127.0.0.1:{port}")]].concat())
    }

    /// `kill -9`.
    pub fn kill(&self) {
        run(&mut self.cluster.script("stop"));
        let is_open = |port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        wait_until("the broker to die", || !is_open(self.port) && !is_open(self.controller_port));
    }

    /// Starts the broker on the data that it has, and waits until it serves.
    pub fn revive(&self) {
        let mut start = self.cluster.script("kafka");
        start.args(&self.settings).env("KAFKA_PORT", self.port.to_string());
        // No deadline here: the script has one, which leaves out the time of its downloads.
        run(start.env("KAFKA_CONTROLLER_PORT", self.controller_port.to_string()));
    }

    /// In bytes. A test's log never fills its first segment.
    pub fn log_length(&self, topic: &Topic, partition: i32) -> u64 {
        fs::metadata(self.segment(topic, partition)).unwrap().len()
    }

    /// While the broker is down, makes it lose all after an earlier length of a log, as a power cut can.
    pub fn cut_log(&self, topic: &Topic, partition: i32, length: u64) {
        fs::File::options().write(true).open(self.segment(topic, partition)).unwrap().set_len(length).unwrap();
    }

    fn segment(&self, topic: &Topic, partition: i32) -> PathBuf {
        self.data().join(format!("{}-{partition}/{:020}.log", topic.name, 0))
    }

    /// Copies all that the broker stores, while it is down.
    pub fn back_up(&self) -> PathBuf {
        let backup = self.data().with_extension("backup");
        run(Command::new("cp").arg("-a").arg(self.data()).arg(&backup));
        backup
    }

    pub fn restore(&self, backup: PathBuf) {
        fs::remove_dir_all(self.data()).unwrap();
        fs::rename(backup, self.data()).unwrap();
    }

    fn data(&self) -> PathBuf {
        self.cluster.dir.join("kafka-data")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// For a test's own producers and consumers.
    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set("reconnect.backoff.max.ms", "500");
        config
    }
}

#[track_caller]
fn run(command: &mut Command) {
    let ran = command.output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}
