//! Finds the active NameNode by probing all NameNodes at once. The client tries them in turn, and would spend a whole
//! call's deadline on a NameNode that does not answer.

use std::time::Duration;

use hdfs_native::HdfsError;
use tokio::task::JoinSet;

use super::client;
use super::site::Settings;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the ids of the name service's NameNodes, with the active NameNode first. If none is active, those that
/// answered come first. If every NameNode failed, one of the errors is returned too.
pub async fn first(settings: &Settings) -> (Vec<&str>, Option<HdfsError>) {
    let service = settings.authority();
    let mut ids = settings.conf.namenodes(service);
    let mut probes = JoinSet::new();
    for &id in ids.iter().filter(|_| ids.len() > 1) {
        let address = settings.conf.get(&format!("dfs.namenode.rpc-address.{service}.{id}"));
        if let Some(Ok(client)) = address.map(|address| client::build_for(settings, address)) {
            let id = id.to_owned();
            probes.spawn(async move { (id, client.get_file_info("/").await.err()) });
        }
    }
    let hear = async {
        let mut last = None;
        while let Some(Ok((answered, error))) = probes.join_next().await {
            ids.sort_by_key(|id| *id != answered);
            last = Some(error?);
        }
        last
    };
    let refusal = tokio::time::timeout(PROBE_TIMEOUT.min(settings.call_timeout), hear).await.ok().flatten();
    (ids, refusal)
}
