//! A real Kafka broker, which `scripts/cluster` runs on free loopback ports, with topics and jobs that use it.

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
    /// The broker that all tests share. A test that kills or reconfigures a broker must call [`Self::start`] instead.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Kafka> = LazyLock::new(Kafka::start);
        &SHARED
    }

    pub fn start() -> Self {
        Self::start_with(&[], &[])
    }

    /// Starts a broker with extra listeners, such as `SSL://127.0.0.1:9093`, and extra settings for `scripts/cluster`.
    pub fn start_with(listeners: &[String], settings: &[String]) -> Self {
        Self::launch(|port, controller_port| {
            let own = format!("listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}");
            [settings, &[[&[own], listeners].concat().join(",")]].concat()
        })
    }

    /// `settings` receives the broker's port and the controller's port.
    fn launch(settings: impl FnOnce(u16, u16) -> Vec<String>) -> Self {
        let (port, controller_port) = (free_port(), free_port());
        let settings = settings(port, controller_port);
        let kafka = Self { port, controller_port, settings, cluster: Cluster::new("weir-kafka-") };
        kafka.revive();
        kafka
    }

    /// Starts a second broker in this cluster, with the id 2.
    pub fn add_broker(&self) -> Self {
        let voter = format!("controller.quorum.voters=1@127.0.0.1:{}", self.controller_port);
        let roles = ["process.roles=broker".to_owned(), "node.id=2".to_owned(), voter];
        Self::launch(|port, _| [&roles[..], &[format!("listeners=PLAINTEXT://127.0.0.1:{port}")]].concat())
    }

    /// Kills the broker with SIGKILL, and waits until its ports are closed.
    pub fn kill(&self) {
        run(&mut self.cluster.script("stop"));
        let is_open = |port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        wait_until("the broker to die", || !is_open(self.port) && !is_open(self.controller_port));
    }

    /// Starts the broker on its existing data, and waits until it is ready.
    pub fn revive(&self) {
        let mut start = self.cluster.script("kafka");
        start.args(&self.settings).env("KAFKA_PORT", self.port.to_string());
        // The script has its own deadline, which does not count the time of its downloads.
        run(start.env("KAFKA_CONTROLLER_PORT", self.controller_port.to_string()));
    }

    /// The length in bytes of a partition's first segment. No test writes enough to start a second segment.
    pub fn log_length(&self, topic: &Topic, partition: i32) -> u64 {
        fs::metadata(self.segment(topic, partition)).unwrap().len()
    }

    /// Truncates a partition's log to `length` bytes, as a power cut can. The broker must be down.
    pub fn cut_log(&self, topic: &Topic, partition: i32, length: u64) {
        fs::File::options().write(true).open(self.segment(topic, partition)).unwrap().set_len(length).unwrap();
    }

    fn segment(&self, topic: &Topic, partition: i32) -> PathBuf {
        self.data().join(format!("{}-{partition}/{:020}.log", topic.name, 0))
    }

    /// Copies the broker's data folder, and returns the copy's path. The broker must be down.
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

    /// The settings with which a test's own producers and consumers reach this broker.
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
