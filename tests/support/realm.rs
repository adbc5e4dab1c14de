//! The Kerberos realm of a secured HDFS cluster. The principal `weir` may impersonate `alice`, and nobody else.

use std::path::PathBuf;
use std::process::Command;

use super::hdfs::Hdfs;

impl Hdfs {
    /// Creates a principal whose tickets last `lifetime` seconds, and returns the path of its keytab.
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

    /// Runs a Kerberos tool such as `kinit`. Agents use the same ticket cache as the tool.
    #[track_caller]
    pub fn krb5(&self, command: &[&str]) -> String {
        self.run("krb5", command)
    }

    pub fn krb5_conf(&self) -> PathBuf {
        self.cluster.dir.join("kerberos/krb5.conf")
    }

    /// Sets a command's environment so that it uses this cluster's realm and Kerberos libraries.
    pub fn in_realm<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("KRB5_CONFIG", self.krb5_conf()).env("LD_LIBRARY_PATH", self.cluster.dir.join("kerberos/lib"))
    }
}
