//! A Kerberos principal with its keytab. The system's Kerberos library gets the tickets, and replaces them before they
//! expire.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Buf;
use hadoop_native::security::gssapi::SpnegoSession;
use hadoop_native::security::{ClientAuth, KerberosCredentials};
use hdfs_native::HdfsError;
use weir_core::config::Invalid;

const MAX_KEYTAB_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    pub(crate) principal: String,
    pub(crate) keytab: PathBuf,
}

impl Login {
    /// Fails unless the keytab has a key for the principal. The Kerberos library would say only "no credentials".
    pub fn new(principal: &str, keytab: &Path) -> Result<Self, Invalid> {
        let principal = with_host(principal, weir_core::os::machine::fqdn);
        let mut bytes = Vec::new();
        File::open(keytab).and_then(|file| file.take(MAX_KEYTAB_BYTES).read_to_end(&mut bytes)).map_err(|error| {
            Invalid::new(
                format!("cannot read {}: {error}", keytab.display()),
                "give a keytab that the agent's user can read",
            )
        })?;
        let Some(held) = principals(&bytes) else {
            let cause = format!("{} is not a keytab", keytab.display());
            return Err(Invalid::new(cause, "give a file that kadmin's ktadd or ktutil wrote"));
        };
        let is_it =
            |name: &String| *name == principal || name.rsplit_once('@').is_some_and(|(name, _)| name == principal);
        if !held.iter().any(is_it) {
            let held = if held.is_empty() { "nobody".to_owned() } else { Vec::from_iter(held).join(", ") };
            let cause = format!("{} has no key for {principal}, only for {held}", keytab.display());
            return Err(Invalid::new(cause, "correct hdfs.kerberosPrincipal, or give that principal's keytab"));
        }
        Ok(Self { principal, keytab: keytab.to_owned() })
    }

    /// The name of the ticket cache. An in-memory cache is never freed, so all clients of a principal share one.
    pub(crate) fn cache(&self) -> String {
        format!("MEMORY:weir-{}", self.principal)
    }

    /// Asks the KDC for a ticket, to learn why the client could not log in. The client says only that no SASL mechanism
    /// is left.
    pub(super) async fn failure(&self) -> Option<HdfsError> {
        let keytab = self.keytab.to_string_lossy().into_owned();
        let credentials = KerberosCredentials::new(Some(self.principal.clone()), Some(keytab), Some(self.cache()));
        let auth = credentials.ok()?.map(ClientAuth::new);
        // Making a session logs in, and sends nothing to the named service.
        let log_in = || SpnegoSession::with_auth("hdfs", "localhost", auth).err();
        tokio::task::spawn_blocking(log_in).await.ok()?.map(HdfsError::from)
    }

    /// The user name that Hadoop's default rule derives from the principal.
    pub(super) fn short_name(&self) -> &str {
        self.principal.split(['/', '@']).next().unwrap_or_default()
    }
}

pub(crate) fn with_host<'a>(principal: &str, host: impl FnOnce() -> &'a str) -> String {
    match principal.split_once("/_HOST") {
        Some((name, realm)) if realm.is_empty() || realm.starts_with('@') => {
            format!("{name}/{}{realm}", host().to_lowercase())
        }
        _ => principal.to_owned(),
    }
}

/// Lists the principals in a keytab of MIT's format, version 2. Each entry has a length, which is negative for a hole,
/// and starts with its principal.
fn principals(keytab: &[u8]) -> Option<BTreeSet<String>> {
    let (mut rest, mut names) = (keytab.strip_prefix(&[5, 2])?, BTreeSet::new());
    while let Some(length) = rest.try_get_i32().ok().filter(|&length| length != 0) {
        let mut entry = rest.split_off(..length.unsigned_abs() as usize)?;
        if length > 0 {
            let count = entry.try_get_u16().ok()?;
            let realm = counted_text(&mut entry)?;
            let parts: Option<Vec<_>> = (0..count).map(|_| counted_text(&mut entry)).collect();
            names.insert(format!("{}@{realm}", parts?.join("/")));
        }
    }
    Some(names)
}

fn counted_text(bytes: &mut &[u8]) -> Option<String> {
    let length = bytes.try_get_u16().ok()?;
    Some(String::from_utf8_lossy(bytes.split_off(..usize::from(length))?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_host_part_is_replaced() {
        assert_eq!(with_host("weir/_HOST@A.B", || "Edge1.example"), "weir/edge1.example@A.B");
        assert_eq!(with_host("weir/_HOSTS@A.B", || "edge1"), "weir/_HOSTS@A.B");
    }

    #[test]
    fn holes_in_a_keytab_are_skipped_and_a_torn_one_is_refused() {
        let keytab = b"\x05\x02\xff\xff\xff\xfe\0\0\0\0\0\x0e\0\x02\0\x01R\0\x01a\0\x01bkey";
        assert_eq!(principals(keytab), Some(["a/b@R".to_owned()].into()));
        assert_eq!(principals(&keytab[..keytab.len() - 1]), None);
    }
}
