//! Who may read a file or a folder.

use super::{Access, Kind, Location, Result, Store};

/// A file's owner, group, mode and ACL. Only the ACL's rights to read are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Permissions {
    pub owner: String,
    pub group: String,
    /// The mode. If the file has an ACL, the group's bits are the ACL's mask.
    pub mode: u32,
    /// Each user and group that the ACL names, and whether that user or group may read.
    pub acl: Vec<(String, bool)>,
}

impl Permissions {
    /// Reduces the permissions to the rights to read. Returns `None` if everyone who can reach the file may read it.
    pub fn restriction(self) -> Option<Self> {
        let is_open = self.mode & 0o044 == 0o044 && self.acl.iter().all(|(_, may_read)| *may_read);
        (!is_open).then_some(Self { mode: self.mode & 0o044, ..self })
    }
}

impl dyn Store + '_ {
    /// Restricts a folder to its owner. A missing folder is not an error.
    pub fn make_private(&self, folder: &Location) -> Result<()> {
        let closed = self.permissions(folder).and_then(|found| match found.mode & 0o077 {
            0 => Ok(()),
            _ => self.set_mode(folder, found.mode & !0o777 | Access::Owner.folder_mode()),
        });
        closed.or_else(|error| if error.kind == Kind::NotFound { Ok(()) } else { Err(error) })
    }
}
