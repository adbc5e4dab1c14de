//! Translates the HDFS client's errors into a cause and advice.

use std::io;

use hdfs_native::HdfsError;

use super::site::Settings;
use crate::store::{Kind, Location, StoreError};

pub const DATANODE_HELP: &str = "look for a DataNode that is down, or that this host cannot reach";
const SECURITY_HELP: &str = "pass -c with the cluster's own core-site.xml and hdfs-site.xml";

pub struct Explanation {
    kind: Kind,
    pub cause: String,
    help: Option<&'static str>,
}

impl Explanation {
    pub fn about(self, action: &'static str, location: &Location) -> StoreError {
        StoreError { help: self.help, ..StoreError::new(self.kind, action, location, self.cause) }
    }
}

/// Keeps only the first line of the cause, since the rest is a Java stack trace.
fn plain(kind: Kind, cause: &str) -> Explanation {
    Explanation { kind, cause: cause.lines().next().unwrap_or_default().to_owned(), help: None }
}

fn helped(kind: Kind, cause: &str, help: &'static str) -> Explanation {
    Explanation { help: Some(help), ..plain(kind, cause) }
}

/// Whether the error may come from a DataNode, so that a retry on other DataNodes could succeed.
pub fn is_of_datanodes(error: &HdfsError) -> bool {
    matches!(error, HdfsError::IOError(_) | HdfsError::DataTransferError(_))
}

pub fn explain(error: &HdfsError, settings: &Settings) -> Explanation {
    match error {
        HdfsError::FileNotFound(_) => plain(Kind::NotFound, "it does not exist"),
        HdfsError::AlreadyExists(message) => plain(Kind::Exists, message),
        HdfsError::PermissionDenied(message) => forbidden(message, settings),
        HdfsError::IOError(error) => network(error, settings),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            refusal(class.rsplit('.').next().unwrap_or_default(), message, settings)
        }
        HdfsError::GSSAPIError(_, _, message) => kerberos(message, settings),
        HdfsError::OperationFailed(message) | HdfsError::SASLError(message) if message.contains("libgssapi") => helped(
            Kind::Other,
            "Kerberos needs libgssapi_krb5.so.2, which cannot be loaded",
            "install libgssapi-krb5-2 (Debian) or krb5-libs (Red Hat), and restart the agent",
        ),
        HdfsError::SASLError(message) if message.contains("SIMPLE authentication is disabled") => helped(
            Kind::Other,
            "the NameNode offers no Kerberos, and the configuration asks for it or for protected RPC",
            "check the NameNode's address. For a cluster with no Kerberos, remove hdfs.kerberosPrincipal and \
             hdfs.kerberosKeytab, and pass -c with that cluster's own XML files",
        ),
        HdfsError::NoSASLMechanism if settings.conf.uses_kerberos() => kerberos("it gave no ticket", settings),
        HdfsError::SASLError(_) | HdfsError::NoSASLMechanism => helped(Kind::Other, &error.to_string(), SECURITY_HELP),
        HdfsError::DataTransferError(message) => {
            // The list after the colon can hold a page of text about each node.
            helped(Kind::Unreachable, message.split(": [").next().unwrap_or_default(), DATANODE_HELP)
        }
        HdfsError::UnsupportedErasureCodingPolicy(_) => erasure_coded(),
        HdfsError::OperationFailed(message) if message.contains("erasure-coded") => erasure_coded(),
        HdfsError::UnsupportedFeature(message) if message.contains("encryption zone") => {
            helped(Kind::Other, "it is in an encryption zone", "write to a folder outside the zone")
        }
        HdfsError::InvalidArgument(message) if message.contains("No NameNode") => helped(
            Kind::Other,
            "the XML files give no address for this name service",
            "set dfs.ha.namenodes.<service> and dfs.namenode.rpc-address.<service>.<id> in hdfs-site.xml",
        ),
        HdfsError::InvalidArgument(message) if message.contains("parse configuration") => {
            helped(Kind::Other, message, "correct that key in core-site.xml or hdfs-site.xml")
        }
        other => plain(Kind::Other, &other.to_string()),
    }
}

fn network(error: &io::Error, settings: &Settings) -> Explanation {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    if error.to_string().contains("lookup address") {
        let help = "correct the host's name. If it is a name service, pass -c with the folder of hdfs-site.xml";
        return helped(Kind::Unreachable, &error.to_string(), help);
    }
    if ![BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof].contains(&error.kind()) {
        return plain(Kind::Unreachable, &error.to_string());
    }
    // A NameNode that refuses a user may close the connection before the client has read the reason.
    let help = match (settings.conf.uses_kerberos(), &settings.proxy_user) {
        (false, _) => "check that HDFS is up. If it wants Kerberos, pass -c with the folder of its XML files",
        (true, None) => "check that HDFS is up, and that its security.client.protocol.acl admits this principal",
        (true, Some(_)) => "check that HDFS is up, and that its hadoop.proxyuser.* keys allow this hdfs.proxyUser",
    };
    helped(Kind::Unreachable, "the server closed the connection", help)
}

fn refusal(class: &str, message: &str, settings: &Settings) -> Explanation {
    let first_line = message.lines().next().unwrap_or_default();
    match class {
        "ParentNotDirectoryException" => plain(Kind::Exists, message),
        "AccessControlException" | "AuthorizationException" => forbidden(message, settings),
        "DSQuotaExceededException" | "NSQuotaExceededException" => plain(Kind::Full, message),
        "SafeModeException" | "RetriableException" if message.contains("safe mode") => helped(
            Kind::Unreachable,
            "the NameNode is in safe mode",
            "it leaves by itself after a start. If it stays, `hdfs dfsadmin -report` and its web page say why",
        ),
        "StandbyException" | "ObserverRetryOnActiveException" if settings.is_one_namenode() => helped(
            Kind::Unreachable,
            "that NameNode is a standby",
            "write the name service in place of the host, and pass -c with the folder of hdfs-site.xml",
        ),
        "StandbyException" | "ObserverRetryOnActiveException" => helped(
            Kind::Unreachable,
            "no NameNode is active: each is a standby, or down",
            "a failover ends by itself. If it does not, see `hdfs haadmin -getAllServiceState`",
        ),
        "SaslException" | "GSSException" => helped(
            Kind::Other,
            &format!("the NameNode refused the Kerberos ticket: {first_line}"),
            "check this host's clock, and dfs.namenode.kerberos.principal. The NameNode's log has the reason",
        ),
        _ if first_line.contains("required nodes for") => erasure_coded(),
        _ if first_line.contains("minReplication") => helped(
            Kind::Unreachable,
            "the NameNode has no DataNode to put it on",
            "look for DataNodes that are down or full, with `hdfs dfsadmin -report`",
        ),
        _ => plain(Kind::Other, message),
    }
}

fn forbidden(message: &str, settings: &Settings) -> Explanation {
    let help = if message.contains("SIMPLE authentication is not enabled") {
        "the cluster wants Kerberos: pass -c with the folder of its XML files"
    } else if message.contains("impersonate") {
        "have the cluster's hadoop.proxyuser.* keys allow this hdfs.proxyUser"
    } else if settings.conf.uses_kerberos() || settings.proxy_user.is_some() {
        "let that user write there, or become another with hdfs.proxyUser"
    } else {
        "let the agent's user write there, or become another with HADOOP_USER_NAME"
    };
    helped(Kind::Forbidden, message, help)
}

fn kerberos(message: &str, settings: &Settings) -> Explanation {
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let login = settings.conf.login();
    let help = if says(&["Server ", "Cannot determine realm"]) {
        "the NameNode's own principal is unknown in this realm: check dfs.namenode.kerberos.principal in \
         hdfs-site.xml, and [domain_realm] and rdns in krb5.conf"
    } else if says(&["not found in Kerberos database", "revoked"]) {
        "the KDC does not know or accept this principal: correct hdfs.kerberosPrincipal, or have it created"
    } else if says(&["Preauthentication failed", "Password incorrect", "integrity check failed", "no suitable keys"]) {
        "the keytab is wrong, or older than the principal's key: export it again, and check it with kinit -kt"
    } else if says(&["Clock skew"]) {
        "set this host's clock"
    } else if says(&["KDC", "realm"]) {
        "check that the KDC is up, and that /etc/krb5.conf or the file in KRB5_CONFIG names it"
    } else if login.is_some() {
        "check the keytab with kinit -kt"
    } else {
        "set hdfs.kerberosPrincipal and hdfs.kerberosKeytab, or run kinit as the agent's user"
    };
    let who = login.map_or("from the ticket cache".to_owned(), |login| {
        format!("as {} with {}", login.principal, login.keytab.display())
    });
    // The library's message starts with a generic phrase, which is dropped.
    let detail = message.split_once(": ").map_or(message, |(_, detail)| detail);
    helped(Kind::Other, &format!("the Kerberos login {who} failed: {detail}"), help)
}

fn erasure_coded() -> Explanation {
    helped(
        Kind::Other,
        "its folder is erasure-coded, and such files cannot be synced",
        "run `hdfs ec -setPolicy -replicate -path` on the _weir folder of this path. Files are then published replicated",
    )
}
