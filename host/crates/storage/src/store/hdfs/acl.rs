//! Reads and copies groups and ACLs on HDFS.

use hdfs_native::acl::{AclEntry, AclEntryScope, AclEntryType, FsAction};
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, HdfsError, Result};

use crate::store::{Inheritance, Permissions};

/// The bit of a mode that says that the file has an ACL. It is checked first, because asking for an ACL fails on a
/// cluster that has ACLs turned off.
const HAS_ACL: u16 = 1 << 12;

pub async fn inheritance(client: &Client, folder: &str) -> Result<Inheritance> {
    let (status, entries) = read(client, folder, AclEntryScope::Default).await?;
    if !status.isdir {
        return Err(HdfsError::FileNotFound(folder.to_owned()));
    }
    let acl: String = entries.iter().map(|entry| format!("{}:{},", who(entry), rights(entry))).collect();
    Ok(Inheritance::of(&status.group, acl.as_bytes()))
}

pub async fn permissions(client: &Client, path: &str) -> Result<Permissions> {
    let (status, entries) = read(client, path, AclEntryScope::Access).await?;
    let acl = entries.iter().map(|entry| (who(entry), rights(entry) & FsAction::Read as u32 != 0)).collect();
    Ok(Permissions { mode: mode(&status), owner: status.owner, group: status.group, acl })
}

pub async fn copy(client: &Client, from: &str, to: &str) -> Result<()> {
    let (model, mut entries) = read(client, from, AclEntryScope::Access).await?;
    let status = client.get_file_info(to).await?;
    if status.group != model.group {
        client.set_owner(to, None, Some(&model.group)).await?;
    }
    if status.permission & HAS_ACL != 0 {
        client.remove_acl(to).await?;
    }
    if !entries.is_empty() {
        // An ACL must have entries for the owner and for others. Setting the mode afterwards fills in both, and the
        // mask.
        let blank = |kind| AclEntry::new(kind, AclEntryScope::Access, FsAction::None, None);
        entries.extend([AclEntryType::User, AclEntryType::Other].map(blank));
        client.set_acl(to, entries).await?;
    }
    client.set_permission(to, mode(&model)).await?;
    match client.set_owner(to, Some(&model.owner), None).await {
        // Only a superuser can change a file's owner.
        Err(HdfsError::PermissionDenied(_)) => Ok(()),
        given => given,
    }
}

async fn read(client: &Client, path: &str, scope: AclEntryScope) -> Result<(FileStatus, Vec<AclEntry>)> {
    let status = client.get_file_info(path).await?;
    let mut entries =
        if status.permission & HAS_ACL == 0 { Vec::new() } else { client.get_acl_status(path).await?.entries };
    entries.retain(|entry| entry.scope == scope);
    Ok((status, entries))
}

fn mode(status: &FileStatus) -> u32 {
    u32::from(status.permission) & 0o1777
}

fn who(entry: &AclEntry) -> String {
    format!("{}:{}", entry.r#type, entry.name.as_deref().unwrap_or_default())
}

fn rights(entry: &AclEntry) -> u32 {
    entry.permissions.clone() as u32
}
