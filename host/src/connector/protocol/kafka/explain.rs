//! Says what librdkafka's errors mean, in terms of the keys that a user can change.
//!
//! librdkafka's error codes are coarse, so the causes are told apart by the words of the error's reason.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::client::Client;

const LOGIN_FAILURES: [&str; 4] = [
    "mechanism handshake failed: Broker:",
    "SASL authentication error",
    "SASL authentication failure",
    "Failed to initialize SASL authentication",
];

/// Explains an error from librdkafka's callback. Returns the cause with its fix, and whether the cause is more
/// specific than a lost connection.
pub fn explain(client: &Client, error: &KafkaError, reason: &str) -> (String, bool) {
    let code = error.rdkafka_error_code();
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    let specific = match code {
        Some(Code::Authentication | Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism) => {
            Some(login(client, reason))
        }
        // The client's log gives these reasons too, with no code, and the log line may come before the error.
        _ if says(&LOGIN_FAILURES) => Some(login(client, reason)),
        Some(Code::SSL) => Some(tls(client, reason)),
        // Under TLS 1.3 a client learns only after the handshake that its certificate was refused.
        _ if says(&[" alert ", "certificate verify failed"]) => Some(tls(client, reason)),
        Some(code) => refusal(client, code),
        None => None,
    };
    let is_specific = specific.is_some();
    let (cause, fix) = specific.unwrap_or_else(|| connection(client, code, reason));
    (format!("{cause}: {fix} (the client says: {})", without_advice(reason)), is_specific)
}

/// A cause and its fix.
type Explanation = (String, String);

fn login(client: &Client, reason: &str) -> Explanation {
    let (prefix, origin) = (&client.full_prefix, &client.login_origin);
    let mechanism = client.native.get("sasl.mechanisms").unwrap_or_default();
    if reason.contains("mechanism handshake failed") {
        return match reason.rsplit_once("supported mechanisms: ").and_then(|(_, list)| list.split(' ').next()) {
            Some(offered) if reason.contains("Unsupported SASL mechanism") => (
                format!("Kafka does not offer the SASL mechanism {mechanism}"),
                format!("set {prefix}sasl.mechanism to one of {offered}"),
            ),
            _ => ("Kafka expects no SASL login on this port".to_owned(), check_protocol(client)),
        };
    }
    if mechanism == "GSSAPI" {
        let fix = format!("check the principal and keytab in {origin}, and {prefix}sasl.kerberos.service.name");
        return ("the Kerberos login to Kafka fails".to_owned(), fix);
    }
    ("Kafka refuses the user name or the password".to_owned(), format!("correct them in {origin}"))
}

fn tls(client: &Client, reason: &str) -> Explanation {
    let prefix = &client.full_prefix;
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    if says(&["certificate verify failed", "verify broker certificate"]) {
        // OpenSSL knows why the certificate failed, but librdkafka does not pass that on, so every cause is listed.
        let mut cause = format!("the broker's certificate is not trusted by {}, or has expired", client.trust_origin);
        let mut fix = format!("set {prefix}ssl.truststore.location to a store with its root authority");
        if client.native.get("ssl.endpoint.identification.algorithm") == Some("https") {
            cause += ", or names another host";
            fix += &format!(", and use the name that it bears or set {prefix}ssl.disableTLSHostnameVerification");
        }
        return (cause, fix);
    }
    if says(&["certificate required", "bad certificate", "certificate unknown", "unknown ca", "certificate expired"]) {
        let cause = match client.native.get("ssl.certificate.pem") {
            Some(_) => "Kafka refuses the agent's certificate",
            None => "Kafka requires a certificate of the agent",
        };
        return (cause.to_owned(), format!("set {prefix}ssl.keystore.location to a store with one that it trusts"));
    }
    let fix = format!("{}, and that it speaks TLS 1.2 or 1.3 with a cipher that both know", check_protocol(client));
    ("the TLS handshake with Kafka fails".to_owned(), fix)
}

fn refusal(client: &Client, code: Code) -> Option<Explanation> {
    let prefix = &client.full_prefix;
    let (cause, fix) = match code {
        Code::TopicAuthorizationFailed => ("Kafka denies access to the topic", "grant it to the agent's user".into()),
        Code::GroupAuthorizationFailed => (
            "Kafka denies access to the group",
            format!("grant Read on it to the agent's user, or set {prefix}group.id"),
        ),
        Code::InvalidSessionTimeout => (
            "Kafka refuses the session timeout",
            format!("set {prefix}session.timeout.ms within the broker's group.min and group.max.session.timeout.ms"),
        ),
        Code::InconsistentGroupProtocol => (
            "the group's other members share partitions in another way",
            format!("give all of them the same {prefix}partition.assignment.strategy"),
        ),
        Code::FencedInstanceId => {
            ("another member has this agent's instance id", format!("give each its own {prefix}group.instance.id"))
        }
        _ => return None,
    };
    Some((cause.to_owned(), fix))
}

/// Explains a lost connection. The cause is a guess, because a broker that is shutting down hangs up just like a broker
/// that expects another protocol.
fn connection(client: &Client, code: Option<Code>, reason: &str) -> Explanation {
    let Client { servers, servers_key, .. } = client;
    if reason.contains("Invalid response size") || is_early_hang_up(client, reason) {
        return (
            "Kafka hangs up at once, as it does when it expects another protocol".to_owned(),
            check_protocol(client),
        );
    }
    let fix = match code {
        Some(Code::Resolve) => format!("check the host names in {servers_key} and the brokers' advertised.listeners"),
        _ => format!("check that the brokers run, and {servers_key}"),
    };
    (format!("cannot reach Kafka at {servers}"), fix)
}

/// Reads the connection's age and state from the end of the reason, as in `(after 6ms in state UP)`.
fn is_early_hang_up(client: &Client, reason: &str) -> bool {
    let Some((millis, state)) = reason.rsplit_once("(after ").and_then(|(_, end)| end.split_once("ms in state "))
    else {
        return false;
    };
    // A broker that wants a login answers the first request without one, and hangs up on the second.
    let may_want_login =
        client.native.get("sasl.mechanisms").is_none() && millis.parse().is_ok_and(|it: u64| it < 2000);
    let is_early = state.starts_with("SSL_HANDSHAKE") || state.starts_with("APIVERSION_QUERY");
    // The pipe is reported as broken if the client was writing when the broker hung up.
    let has_hung_up = reason.contains("Disconnected") || reason.contains("Broken pipe");
    has_hung_up && (is_early || (state.starts_with("UP") && may_want_login))
}

fn check_protocol(client: &Client) -> String {
    let protocol = client.native.get("security.protocol").unwrap_or_default();
    format!("check that {}security.protocol, now {protocol}, is that of the broker's port", client.full_prefix)
}

/// Removes librdkafka's advice, which names librdkafka's keys and not Weir's.
fn without_advice(reason: &str) -> &str {
    let starts = [": broker certificate could not be verified", ": client SSL authentication might", ": increase "];
    &reason[..starts.iter().filter_map(|start| reason.find(start)).min().unwrap_or(reason.len())]
}
