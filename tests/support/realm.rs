//! The KDC of a cluster that has Kerberos. Its principal `weir` may act for `alice`, and for nobody else.

use std::path::PathBuf;
use std::process::Command;

use super::hdfs::Hdfs;

impl Hdfs {
    /// Makes a principal whose tickets last this many seconds, and returns its keytab.
    pub fn add_principal(&self, name: &str, lifetime: u64) -> PathBuf {
        let keytab = self.cluster.dir.join(format!("kerberos/{}.keytab", name.replace('/', "-")));
        self.kadmin(&["addprinc", "-randkey", "-maxlife", &format!("{lifetime}s"), name]);
        self.kadmin(&["ktadd", "-k", keytab.to_str().unwrap(), name]);
        keytab
    }

    #[track_caller]
    pub fn kadmin(&self, args: &[&str]) {
        self.krb5(&[&["kadmin.local"], args].concat());
    }

    /// Runs a tool such as `kinit`. Agents share its ticket cache.
    #[track_caller]
    pub fn krb5(&self, command: &[&str]) -> String {
        self.run("krb5", command)
    }

    pub fn krb5_conf(&self) -> PathBuf {
        self.cluster.dir.join("kerberos/krb5.conf")
    }

    /// Makes this the realm of a command.
    pub fn in_realm<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("KRB5_CONFIG", self.krb5_conf()).env("LD_LIBRARY_PATH", self.cluster.dir.join("kerberos/lib"))
    }
}
