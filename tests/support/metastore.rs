//! A real Hive metastore, which `scripts/cluster` runs on free loopback ports.
//!
//! Tests read its tables through Hive's own Java classes, which `tests/hive/Metastore.java` serves over HTTP.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use super::checkout;
use super::cluster::Cluster;
use super::job::Job;
use super::network::free_port;
use super::process::Process;

pub struct Metastore {
    pub port: u16,
    http_port: u16,
    pub release: &'static str,
    cluster: Cluster,
}

/// A table's name in a metastore's default database. The table need not exist.
pub struct HiveTable<'a> {
    pub name: String,
    metastore: &'a Metastore,
}

impl Metastore {
    /// The metastore of Hive 2.3 that all tests share. A test that needs an outage puts a `Relay` in front of it.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Result<Metastore, String>> = OnceLock::new();
        let started = SHARED.get_or_init(|| Self::try_start("2.3.9", None));
        started.as_ref().unwrap_or_else(|log| panic!("the metastore did not start:\n{log}"))
    }

    /// With a `protection` such as `auth-conf`, the metastore asks for Kerberos.
    pub fn start(release: &'static str, protection: Option<&str>) -> Self {
        Self::try_start(release, protection).unwrap_or_else(|log| panic!("the metastore did not start:\n{log}"))
    }

    fn try_start(release: &'static str, protection: Option<&str>) -> Result<Self, String> {
        let metastore =
            Self { port: free_port(), http_port: free_port(), release, cluster: Cluster::new("weir-hive-") };
        let mut start = metastore.script("metastore");
        for (name, port) in [("", metastore.port), ("_HTTP", metastore.http_port), ("_KDC", free_port())] {
            start.env(format!("METASTORE{name}_PORT"), port.to_string());
        }
        // The script has its own deadline, which does not count the time of its downloads.
        let started = start.args(protection).output().unwrap();
        if started.status.success() { Ok(metastore) } else { Err(String::from_utf8_lossy(&started.stderr).into()) }
    }

    pub fn uri(&self) -> String {
        format!("thrift://127.0.0.1:{}", self.port)
    }

    /// A `hive-site.xml` that names this metastore.
    pub fn site(&self) -> PathBuf {
        self.cluster.dir.join("conf/hive-site.xml")
    }

    /// Gives the job's sink a Hive table with a new name.
    pub fn table_for(&self, job: &mut Job) -> HiveTable<'_> {
        static NAMED: AtomicUsize = AtomicUsize::new(0);
        let table = HiveTable { name: format!("t{}", NAMED.fetch_add(1, Ordering::Relaxed)), metastore: self };
        table.give_to(job);
        table
    }

    /// Runs statements in Spark SQL, with the job's Hadoop settings, and returns the rows.
    #[track_caller]
    pub fn spark(&self, job: &Job, script: &str) -> Vec<String> {
        fs::write(job.path("script.sql"), script).unwrap();
        fs::copy(self.site(), job.path("hadoop/hive-site.xml")).unwrap();
        let mut spark = Command::new(checkout("scripts/cluster"));
        spark.arg("spark-sql").arg(job.path("spark")).arg("-f").arg(job.path("script.sql"));
        rows_of(spark.env("HADOOP_CONF_DIR", job.path("hadoop")).env("HADOOP_USER_NAME", "weir").env("TZ", "UTC"))
    }

    /// Runs each line in Hive's own engine, and returns the rows.
    #[track_caller]
    pub fn hive(&self, queries: &str) -> Vec<String> {
        let file = self.cluster.dir.join("queries.sql");
        fs::write(&file, queries).unwrap();
        rows_of(self.script("hive-sql").arg(file))
    }

    /// Creates a principal in the metastore's realm, and returns the path of its keytab.
    pub fn add_principal(&self, name: &str) -> PathBuf {
        let keytab = self.cluster.dir.join(format!("kerberos/{}.keytab", name.replace('/', "-")));
        self.krb5(&["kadmin.local", "addprinc", "-randkey", name]);
        self.krb5(&["kadmin.local", "ktadd", "-k", keytab.to_str().unwrap(), name]);
        keytab
    }

    /// Runs a Kerberos tool such as `kinit`. Agents use the same ticket cache as the tool.
    #[track_caller]
    pub fn krb5(&self, command: &[&str]) {
        rows_of(self.script("krb5").args(command));
    }

    /// Sets a command's environment so that it uses the metastore's realm and Kerberos libraries.
    pub fn in_realm<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let home = self.cluster.dir.join("kerberos");
        command.env("KRB5_CONFIG", home.join("krb5.conf")).env("LD_LIBRARY_PATH", home.join("lib"))
    }

    fn script(&self, action: &str) -> Command {
        let mut command = self.cluster.script(action);
        command.env("HIVE_VERSION", self.release);
        command
    }
}

#[track_caller]
fn rows_of(command: &mut Command) -> Vec<String> {
    Process::spawn(command).wait().expect_code(0).stdout.lines().map(str::to_owned).collect()
}

impl HiveTable<'_> {
    pub fn give_to(&self, job: &mut Job) {
        job.config.set("sinks.k1.hive.metastore", self.metastore.uri()).set("sinks.k1.hive.table", &self.name);
    }

    /// Hive's `Table`, or null if there is no such table.
    pub fn describe(&self) -> Value {
        self.ask("show", "")[0].take()
    }

    /// Each column as `name type`, with commas between. Empty if there is no such table.
    pub fn columns(&self) -> String {
        columns_of(&self.describe())
    }

    /// Hive's `Partition`s, by their values with `|` between.
    pub fn partitions(&self) -> BTreeMap<String, Value> {
        let key =
            |it: &Value| Vec::from_iter(it["values"].as_array().unwrap().iter().flat_map(Value::as_str)).join("|");
        self.ask("show", "")[1].as_array().into_iter().flatten().map(|it| (key(it), it.clone())).collect()
    }

    pub fn values(&self) -> Vec<String> {
        self.partitions().into_keys().collect()
    }

    pub fn add_column(&self, name: &str, r#type: &str) {
        assert!(!self.ask("add-column", &format!("/{name}/{type}"))[0].is_null());
    }

    /// Drops the table, and asks that its data be deleted.
    pub fn drop_with_data(&self) {
        self.ask("drop", "");
    }

    fn ask(&self, action: &str, rest: &str) -> Value {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let url = format!("http://127.0.0.1:{}/{action}/{}{rest}", self.metastore.http_port, self.name);
        let text = agent.get(url).call().unwrap().into_body().read_to_string().unwrap();
        let answer: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("the metastore says: {text}"));
        if answer.is_null() { serde_json::json!([null, null]) } else { answer }
    }
}

/// The columns of one of Hive's tables or partitions.
pub fn columns_of(object: &Value) -> String {
    let column = |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["type"].as_str().unwrap());
    Vec::from_iter(object["sd"]["cols"].as_array().into_iter().flatten().map(column)).join(", ")
}
