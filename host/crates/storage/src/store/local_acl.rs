//! Reads and writes a local file's ACLs, which Linux keeps in extended attributes.

use std::io;

use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};
use rustix::io::Errno;

pub const ACCESS: &str = "system.posix_acl_access";
pub const DEFAULT: &str = "system.posix_acl_default";
const MAX_BYTES: usize = 64 * 1024;
/// The tags of the entries for a named user, the file's group and a named group. The other entries repeat the mode.
const TAGS: [u8; 3] = [2, 4, 8];

/// Returns the raw ACL, which is empty if the file has none.
pub fn get(path: &str, which: &str) -> io::Result<Vec<u8>> {
    let mut acl = vec![0; MAX_BYTES];
    let length = match getxattr(path, which, &mut acl[..]) {
        Err(Errno::NODATA | Errno::NOTSUP) => 0,
        length => length?,
    };
    acl.truncate(length);
    Ok(acl)
}

pub fn set(path: &str, which: &str, acl: &[u8]) -> io::Result<()> {
    match if acl.is_empty() { removexattr(path, which) } else { setxattr(path, which, acl, XattrFlags::empty()) } {
        Err(Errno::NODATA | Errno::NOTSUP) if acl.is_empty() => Ok(()),
        done => Ok(done?),
    }
}

/// Lists the ACL's users and groups, and whether each may read. After a version of four bytes, each entry has a tag,
/// rights and an id, all little-endian.
pub fn readers(acl: &[u8]) -> Vec<(String, bool)> {
    let (entries, _) = acl.get(4..).unwrap_or_default().as_chunks::<8>();
    let reader = |&[tag, _, rights, _, id @ ..]: &[u8; 8]| {
        TAGS.contains(&tag).then(|| (format!("{tag}:{}", u32::from_le_bytes(id)), rights & 4 != 0))
    };
    entries.iter().filter_map(reader).collect()
}
