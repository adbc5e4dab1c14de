//! Who may read a file or a folder.

use super::{Access, Kind, Location, Result, Store};

/// The rights to write and to execute are left out of the ACL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Permissions {
    pub owner: String,
    pub group: String,
    /// With an ACL, the group's bits are its mask.
    pub mode: u32,
    /// Each user and group that the ACL names, and whether it may read.
    pub acl: Vec<(String, bool)>,
}

impl Permissions {
    /// Only the rights to read. `None` if everyone who can reach the file has them.
    pub fn restriction(self) -> Option<Self> {
        let is_open = self.mode & 0o044 == 0o044 && self.acl.iter().all(|(_, may_read)| *may_read);
        (!is_open).then_some(Self { mode: self.mode & 0o044, ..self })
    }
}

impl dyn Store + '_ {
    /// Leaves a folder open to its owner alone. It need not exist.
    pub fn make_private(&self, folder: &Location) -> Result<()> {
        let closed = self.permissions(folder).and_then(|found| match found.mode & 0o077 {
            0 => Ok(()),
            _ => self.set_mode(folder, found.mode & !0o777 | Access::Owner.folder_mode()),
        });
        closed.or_else(|error| if error.kind == Kind::NotFound { Ok(()) } else { Err(error) })
    }
}
