//! Builds the HDFS client from the user's XML files, and overrides the settings that Weir depends on.

use std::collections::BTreeMap;
use std::time::Duration;

use hdfs_native::{Client, ClientBuilder};
use tokio::runtime::Handle;

use super::site::Settings;

const PLAIN_FAILOVER: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
const ROUND_EVERY: Duration = Duration::from_millis(500);

/// `namenodes` holds the ids of a name service's NameNodes, in the order in which to try them.
pub fn build(settings: &Settings, namenodes: &[&str], runtime: &Handle) -> hdfs_native::Result<Client> {
    let mut values = overruled(settings);
    if !namenodes.is_empty() {
        let service = settings.authority();
        values.insert(format!("dfs.ha.namenodes.{service}"), namenodes.join(","));
        values.remove(&format!("dfs.client.failover.random.order.{service}"));
    }
    // The retries end before the deadline does, so that the error says "refused" or "standby", not "no answer".
    let longest = Duration::from_secs(if settings.is_one_namenode() { 1 } else { 600 });
    let rounds = (settings.call_timeout / 2).min(longest).as_millis() as usize / ROUND_EVERY.as_millis() as usize;
    let attempts = (rounds + 1) * namenodes.len().max(1) - usize::from(!namenodes.is_empty());
    builder(settings, values, attempts.max(1)).with_url(&settings.url).with_io_runtime(runtime.clone()).build()
}

/// Builds a client for one NameNode of a name service, on the current runtime and with no retries.
pub fn build_for(settings: &Settings, address: &str) -> hdfs_native::Result<Client> {
    builder(settings, overruled(settings), 0).with_url(format!("hdfs://{address}")).build()
}

fn builder(settings: &Settings, mut values: BTreeMap<String, String>, retries: usize) -> ClientBuilder {
    let pause = ROUND_EVERY.as_millis() as usize;
    for (key, value) in [("max.attempts", retries), ("sleep.base.millis", pause), ("sleep.max.millis", pause)] {
        values.insert(format!("dfs.client.failover.{key}"), value.to_string());
    }
    // Without a config folder, the client would also read the files in HADOOP_CONF_DIR, by its own rules.
    let mut builder = ClientBuilder::new().with_config_dir("/dev/null").with_config(values);
    if let Some(login) = settings.conf.login() {
        builder =
            builder.with_kerberos_principal(&login.principal).with_kerberos_keytab(login.keytab.to_string_lossy());
        builder = builder.with_kerberos_cache(login.cache());
    }
    match settings.proxy_user.as_deref().or(settings.conf.claimed_user()) {
        Some(user) => builder.with_user(user),
        None => builder,
    }
}

fn overruled(settings: &Settings) -> BTreeMap<String, String> {
    let mut values = settings.conf.values().clone();
    for (key, value) in &mut values {
        if key.starts_with("dfs.client.failover.proxy.provider.") {
            // An observer NameNode's answers can be stale, and reads of the ledger must not be.
            PLAIN_FAILOVER.clone_into(value);
        } else if key.starts_with("dfs.ha.namenodes.") {
            value.retain(|character| !character.is_whitespace());
        }
    }
    let authentication = if settings.conf.uses_kerberos() { "kerberos" } else { "simple" };
    values.insert("hadoop.security.authentication".into(), authentication.into());
    // Without this setting, a write with three replicas on three nodes cannot survive the loss of one node.
    values.insert("dfs.client.block.write.replace-datanode-on-failure.best-effort".into(), "true".into());
    // A read must have time left for the next replica when the first replica does not answer.
    let timeout = (settings.call_timeout / 4).clamp(Duration::from_secs(5), Duration::from_secs(60));
    for key in ["dfs.client.socket-timeout", "ipc.client.connect.timeout"] {
        values.insert(key.into(), timeout.as_millis().to_string());
    }
    // Weir's own deadline must expire first, because that deadline also retires the connection to a silent NameNode.
    // The client's timeout is still needed to end a stuck lease renewal.
    values.insert("ipc.client.rpc-timeout.ms".into(), (settings.call_timeout.as_millis() * 2).to_string());
    values
}
