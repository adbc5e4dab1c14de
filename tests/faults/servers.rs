//! The servers that all jobs share, and their faults.

use std::sync::{RwLock, RwLockReadGuard};
use std::thread;
use std::time::Duration;

use super::FaultCounts;
use crate::support::hdfs::Layout;
use crate::support::kafka::Kafka;
use crate::support::own_hdfs::OwnHdfs;

type Fault = (&'static str, fn(&Servers, &mut fastrand::Rng));

const FAULTS: [Fault; 5] = [
    ("the broker is killed", |servers, _| {
        servers.kafka.kill();
        servers.kafka.revive();
    }),
    ("a DataNode is killed", |servers, random| {
        let number = random.usize(1..=3);
        servers.hdfs.kill_datanode(number);
        thread::sleep(Duration::from_secs(random.u64(..30)));
        servers.hdfs.start_datanode(number);
    }),
    ("the NameNode is killed", |servers, _| servers.hdfs.restart_namenode()),
    ("safe mode", |servers, random| {
        servers.hdfs.set_safe_mode(true);
        thread::sleep(Duration::from_secs(random.u64(..15)));
        servers.hdfs.set_safe_mode(false);
    }),
    ("a failover", |servers, _| servers.hdfs.fail_over(|| ())),
];

pub struct Servers {
    pub kafka: Kafka,
    pub hdfs: OwnHdfs,
    /// A fault holds this lock for writing.
    health: RwLock<()>,
}

impl Servers {
    pub fn start() -> Self {
        let hdfs = OwnHdfs::start(Layout { datanodes: 3, has_standby: true, ..Layout::SMALLEST });
        hdfs.make_folder("/user/weir", 0o777);
        Self { kafka: Kafka::start(), hdfs, health: RwLock::default() }
    }

    /// Holds faults off during a step of the test that cannot be retried.
    pub fn kept_up(&self) -> RwLockReadGuard<'_, ()> {
        self.health.read().unwrap()
    }

    pub fn fail_until(&self, is_over: &dyn Fn() -> bool, random: &mut fastrand::Rng, fault_counts: &FaultCounts) {
        let mut faults = FAULTS;
        random.shuffle(&mut faults);
        for (name, inflict) in faults.into_iter().cycle() {
            // A Kafka group needs up to a minute without faults to make progress.
            for _ in 0..random.u8(20..100) {
                if is_over() {
                    return;
                }
                thread::sleep(Duration::from_secs(1));
            }
            let _failing = self.health.write().unwrap();
            println!("{} {name}", chrono::Utc::now().format("%T"));
            inflict(self, random);
            fault_counts.count(name);
        }
    }
}
