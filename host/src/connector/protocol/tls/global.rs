//! Flume's TLS settings for the whole agent. A `-D` property takes precedence over its environment variable.

use std::env;

use weir_core::config::{Secret, Value};

use crate::connector::component::Context;

/// Returns the name of the property or variable that is set, and its value.
pub fn setting(context: &Context, property: &str, variable: &str) -> Option<(String, String)> {
    let given = context.system.get(property).map(|value| (format!("-D{property}"), value.clone()));
    given.or_else(|| env::var(variable).ok().map(|value| (variable.to_owned(), value)))
}

/// Returns the origin and the path of the agent's store. `kind` is `trust` or `key`.
pub fn store_path(context: &Context, kind: &str) -> Option<(String, String)> {
    setting(context, &format!("javax.net.ssl.{kind}Store"), &format!("FLUME_SSL_{}STORE_PATH", kind.to_uppercase()))
}

pub fn store_password(context: &Context, kind: &str) -> Option<Secret> {
    let variable = format!("FLUME_SSL_{}STORE_PASSWORD", kind.to_uppercase());
    Secret::parse(&setting(context, &format!("javax.net.ssl.{kind}StorePassword"), &variable)?.1).ok()
}
