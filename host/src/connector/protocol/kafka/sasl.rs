//! The `sasl.*` settings, and the login that JAAS describes.

use std::path::Path;

use weir_core::config::{Invalid, Secret, Value};

use super::jaas::{self, Login, Malformed};
use super::kerberos::Kerberos;
use super::keys::Keys;
use super::native::NativeSettings;
use crate::connector::component::Context;
use crate::connector::protocol::tls::file;

const INLINE: &str = "sasl.jaas.config";
const MECHANISM: &str = "sasl.mechanism";
const FILE_PROPERTY: &str = "java.security.auth.login.config";
const SECTION: &str = "KafkaClient";

/// The keys that only SASL reads.
pub struct Sasl {
    mechanism: Option<String>,
    inline: Option<Secret>,
    kerberos: Kerberos,
}

impl Sasl {
    pub fn read(keys: &mut Keys) -> Self {
        Self {
            mechanism: keys.get(MECHANISM, "`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, or by default `GSSAPI`."),
            inline: keys
                .get(INLINE, "The login. Else `KafkaClient` in the file of `-Djava.security.auth.login.config`."),
            kerberos: Kerberos::read(keys),
        }
    }

    /// Adds the login to `native`, and returns where the login comes from, in words for error messages.
    pub fn apply(self, keys: &mut Keys, context: &Context, native: &mut NativeSettings) -> Option<String> {
        let mechanism = self.mechanism.as_deref().unwrap_or("GSSAPI").to_uppercase();
        let module = match &*mechanism {
            "PLAIN" => "PlainLoginModule",
            "SCRAM-SHA-256" | "SCRAM-SHA-512" => "ScramLoginModule",
            "GSSAPI" => "Krb5LoginModule",
            _ => {
                let help = "write PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or GSSAPI";
                keys.error(MECHANISM, Invalid::new(format!("Weir has no SASL mechanism {mechanism:?}"), help));
                return None;
            }
        };
        let key_for_errors = if self.inline.is_some() { INLINE } else { "security.protocol" };
        let (login, origin) =
            self.login(module, keys, context).map_err(|what| keys.error(key_for_errors, what)).ok()?;
        // Java lets the two modules that hold a password stand in for each other.
        let is_fit = match module {
            "Krb5LoginModule" => login.module.ends_with(module),
            _ => login.module.ends_with(".PlainLoginModule") || login.module.ends_with(".ScramLoginModule"),
        };
        let applied = match module {
            _ if !is_fit => Err(Invalid::new(
                format!("the login in {origin} does not use {module}, which the mechanism {mechanism} needs"),
                format!("use that module, or set {} to the login's mechanism", keys.full(MECHANISM)),
            )),
            "Krb5LoginModule" => self.kerberos.apply(&login, native),
            _ => set_password(&login, &origin, native),
        };
        applied.map_err(|what| keys.error(key_for_errors, what)).ok()?;
        native.set("sasl.mechanisms", mechanism);
        Some(origin)
    }

    /// Finds the login and its origin. `module` is the login module that the mechanism needs, for the help of an error.
    fn login(&self, module: &str, keys: &Keys, context: &Context) -> Result<(Login, String), Invalid> {
        let password = "required username=\"…\" password=\"…\";";
        let form = match module {
            "PlainLoginModule" => format!("org.apache.kafka.common.security.plain.{module} {password}"),
            "ScramLoginModule" => format!("org.apache.kafka.common.security.scram.{module} {password}"),
            _ => format!("com.sun.security.auth.module.{module} required useKeyTab=true keyTab=\"…\" principal=\"…\";"),
        };
        if let Some(inline) = &self.inline {
            let login = jaas::parse_inline(inline.expose()).map_err(|Malformed { expected, .. }| {
                let help = format!("write it as {form}\nend each line but the last with \\");
                Invalid::new(format!("the login is malformed: expected {expected}"), help)
            })?;
            return Ok((login, keys.full(INLINE)));
        }
        let Some(path) = context.system.get(FILE_PROPERTY) else {
            let help = format!("add the line {} = {form}\nor pass -D{FILE_PROPERTY}=FILE", keys.full(INLINE));
            let other = format!("\nWith a password in place of Kerberos, set {} too", keys.full(MECHANISM));
            let help = if self.mechanism.is_none() { help + &other } else { help };
            return Err(Invalid::new("SASL needs a login, and none is given", help));
        };
        // Java also accepts a URL, and a second `=` that means "this file alone".
        let path = path.trim_start_matches('=');
        let path = path.strip_prefix("file:").unwrap_or(path);
        let text = String::from_utf8_lossy(&file::read(Path::new(path))?).into_owned();
        let login = jaas::parse_file(&text, SECTION).map_err(|Malformed { line, expected }| {
            Invalid::new(format!("{path}:{line}: expected {expected}"), format!("write it as {SECTION} {{ {form} }};"))
        })?;
        let mut login = login.ok_or_else(|| {
            Invalid::new(format!("{path} has no login in a section {SECTION}"), format!("add {SECTION} {{ {form} }};"))
        })?;
        // Java fills in system properties in a JAAS file, though not in an inline login.
        for value in login.options.values_mut() {
            for (name, replacement) in &context.system {
                *value = value.replace(&format!("${{{name}}}"), replacement);
            }
        }
        Ok((login, path.to_owned()))
    }
}

fn set_password(login: &Login, origin: &str, native: &mut NativeSettings) -> Result<(), Invalid> {
    if login.options.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(Invalid::new("Weir cannot log in with a delegation token", "use a user's name and password"));
    }
    for name in ["username", "password"] {
        let value = login.options.get(name).filter(|value| !value.is_empty());
        let missing =
            || Invalid::new(format!("the login in {origin} has no {name}"), format!("add {name}=\"…\" to it"));
        native.set(&format!("sasl.{name}"), Secret::parse(value.ok_or_else(missing)?)?.expose());
    }
    Ok(())
}
