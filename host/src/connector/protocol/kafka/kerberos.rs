//! Logging in with Kerberos (GSSAPI).
//!
//! librdkafka gets its tickets by running a `kinit` command in a shell, so only plain words may go into that command.

use std::path::Path;

use weir_core::config::Invalid;

use super::jaas::Login;
use super::keys::Keys;
use super::native::NativeSettings;
use crate::connector::protocol::tls::file;

#[derive(Default)]
pub struct Kerberos {
    service: Option<String>,
    kinit: Option<String>,
    relogin_ms: Option<i64>,
}

impl Kerberos {
    pub fn read(keys: &mut Keys) -> Self {
        let renewal = ["sasl.kerberos.ticket.renew.jitter", "sasl.kerberos.ticket.renew.window.factor"];
        keys.ignore(&renewal, "Tickets are renewed at a fixed interval.");
        Self {
            service: keys.get("sasl.kerberos.service.name", "The brokers' principal, without its host and realm."),
            kinit: keys.get("sasl.kerberos.kinit.cmd", "The path of `kinit`."),
            relogin_ms: keys.get("sasl.kerberos.min.time.before.relogin", "Milliseconds between two runs of `kinit`."),
        }
    }

    pub fn apply(&self, login: &Login, native: &mut NativeSettings) -> Result<(), Invalid> {
        if !cfg!(feature = "gssapi") {
            return Err(Invalid::new(
                "this build of Weir cannot log in to Kafka with Kerberos (GSSAPI)",
                "install a package of Weir, build it with `--features gssapi-vendored`, or use SCRAM or PLAIN",
            ));
        }
        self.translate(login, native)
    }

    fn translate(&self, login: &Login, native: &mut NativeSettings) -> Result<(), Invalid> {
        let option = |name: &str| login.options.get(name).map(String::as_str);
        let is_on = |name: &str| option(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let service = self.service.as_deref().or(option("serviceName")).unwrap_or("kafka");
        native.set("sasl.kerberos.service.name", plain("service name", service)?);
        if !is_on("useKeyTab") {
            if !is_on("useTicketCache") || option("ticketCache").is_some() {
                let help = "set useKeyTab=true with keyTab and principal, or useTicketCache=true and KRB5CCNAME";
                return Err(Invalid::new("the login uses neither a keytab nor the default ticket cache", help));
            }
            // Whoever fills the ticket cache also renews the tickets, so librdkafka must not run `kinit`.
            native.set("sasl.kerberos.min.time.before.relogin", "0");
            return Ok(());
        }
        let required = |name: &str| {
            let missing = || Invalid::new(format!("the login has no {name}"), format!("add {name}=\"…\" to it"));
            plain(name, option(name).ok_or_else(missing)?)
        };
        let (principal, keytab) = (required("principal")?, required("keyTab")?);
        if !file::read(Path::new(keytab))?.starts_with(&[5]) {
            return Err(Invalid::new(format!("{keytab} is not a keytab"), "check it with klist -k"));
        }
        let kinit = plain("kinit command", self.kinit.as_deref().unwrap_or("kinit"))?;
        native.set("sasl.kerberos.principal", principal);
        native.set("sasl.kerberos.keytab", keytab);
        native.set("sasl.kerberos.kinit.cmd", format!("'{kinit}' -k -t '{keytab}' '{principal}'"));
        let relogin_ms = self.relogin_ms.unwrap_or(60_000).clamp(1000, 86_400_000);
        native.set("sasl.kerberos.min.time.before.relogin", relogin_ms.to_string());
        Ok(())
    }
}

/// Accepts only text that has no special meaning to a shell between single quotes, to librdkafka's templates, or to
/// `kinit` as an option.
fn plain<'a>(what: &str, text: &'a str) -> Result<&'a str, Invalid> {
    let is_plain = |it: char| it.is_alphanumeric() || " $+-./:=@_".contains(it);
    if text.is_empty() || text.starts_with('-') || !text.chars().all(is_plain) {
        let help = "use letters, digits, spaces and $+-./:=@_ only, and no - at the start";
        return Err(Invalid::new(format!("the {what} {text:?} cannot be given to kinit"), help));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn translated(kinit: &str, options: &[(&str, &str)]) -> Result<NativeSettings, Invalid> {
        let options = options.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let (kerberos, mut native) =
            (Kerberos { kinit: Some(kinit.to_owned()), ..Kerberos::default() }, NativeSettings::default());
        kerberos.translate(&Login { module: String::new(), options }, &mut native).map(|()| native)
    }

    #[test]
    fn a_principal_is_refused_or_reaches_kinit_unchanged() {
        let keytab = tempfile::Builder::new().prefix("a $key tab").tempfile().unwrap();
        std::fs::write(&keytab, [5, 2]).unwrap();
        let keytab = keytab.path().to_str().unwrap();
        let alphabet: Vec<_> = "qqzz00//@@$$  ..--'\"`;|&%{}()\\\n*".chars().collect();
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..300 {
            let principal: String = (0..4).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let options = [("useKeyTab", "true"), ("keyTab", keytab), ("principal", &principal)];
            let Ok(native) = translated("echo", &options) else { continue };
            let ran =
                Command::new("sh").arg("-c").arg(native.get("sasl.kerberos.kinit.cmd").unwrap()).output().unwrap();
            assert_eq!(String::from_utf8(ran.stdout).unwrap(), format!("-k -t {keytab} {principal}\n"));
            accepted += 1;
        }
        assert!((5..100).contains(&accepted), "{accepted}");
    }

    #[test]
    fn a_ticket_cache_is_left_to_whoever_fills_it() {
        let native = translated("kinit", &[("useTicketCache", "true"), ("serviceName", "brokers")]).unwrap();
        assert_eq!(native.get("sasl.kerberos.min.time.before.relogin"), Some("0"));
        assert_eq!(native.get("sasl.kerberos.service.name"), Some("brokers"));
    }

    #[test]
    fn a_missing_keytab_is_named() {
        let options = [("useKeyTab", "true"), ("keyTab", "/nowhere/weir.keytab"), ("principal", "weir")];
        assert!(translated("kinit", &options).err().unwrap().cause.contains("cannot read /nowhere/weir.keytab"));
    }
}
