//! The keys that name a key store or a trust store, for every component but Kafka's.

use std::path::Path;

use weir_core::config::{Invalid, Secret, Section};

use super::store::StoreError;
use super::{file, global};
use crate::connector::component::Context;

pub struct StoreKeys {
    key: String,
    password_key: String,
    path: Option<String>,
    /// The property or variable that gives the path, if no key gives it.
    origin: Option<String>,
    password: Option<Secret>,
}

impl StoreKeys {
    /// `kind` is `trust` or `key`, for the keys `<kind>store`, `<kind>store-password` and `<kind>store-type`.
    pub fn read(keys: &mut Section, context: &Context, kind: &str, meaning: &'static str) -> Self {
        let (key, password_key) = (format!("{kind}store"), format!("{kind}store-password"));
        let path = keys.optional(&key, &format!("`-Djavax.net.ssl.{kind}Store`"), meaning);
        let password = keys.optional(&password_key, "", "The store's password.");
        keys.ignore(&[&format!("{kind}store-type")], "A store's content tells its format.");
        let global = Self::global(context, kind);
        let (path, origin) = if path.is_some() { (path, None) } else { (global.path, global.origin) };
        Self { key, password_key, path, origin, password: password.or(global.password) }
    }

    /// The store that is set for the whole agent. Its problems are reported at the key `ssl`.
    pub fn global(context: &Context, kind: &str) -> Self {
        let (origin, path) = global::store_path(context, kind).unzip();
        let password_key = format!("-Djavax.net.ssl.{kind}StorePassword");
        Self { key: "ssl".to_owned(), password_key, path, origin, password: global::store_password(context, kind) }
    }

    /// Takes the password from an older key, unless the newer is set.
    pub fn or_password_from(mut self, keys: &mut Section, old_key: &str) -> Self {
        let old = keys.optional(old_key, "", "The older name of the store's password.");
        if old.is_some() && !keys.has(&self.password_key) {
            (self.password_key, self.password) = (old_key.to_owned(), old);
        }
        self
    }

    pub fn is_set(&self) -> bool {
        self.path.is_some()
    }

    /// Opens the store with `read`, which is one of [`super::store`]'s functions. Returns `None` if no store is set, or
    /// if the store has an error, which is reported in `keys`.
    pub fn open<T>(
        &self,
        keys: &mut Section,
        read: impl FnOnce(&[u8], Option<&Secret>) -> Result<T, StoreError>,
    ) -> Option<T> {
        let path = self.path.as_ref()?;
        let from = self.origin.as_ref().map(|origin| format!(" (from {origin})")).unwrap_or_default();
        let unread = |what: Invalid| keys.error(&self.key, Invalid::new(what.cause + &from, what.help));
        let bytes = file::read(Path::new(path)).map_err(unread).ok()?;
        let refuse = |why: StoreError| {
            let is_password = matches!(why, StoreError::StorePassword | StoreError::KeyPassword);
            let key = if is_password && keys.has(&self.password_key) { &self.password_key } else { &self.key };
            let is_property = self.password_key.starts_with("-D");
            let password_key = if is_property { self.password_key.clone() } else { keys.full_key(&self.password_key) };
            keys.error(key, why.explain(&format!("{path}{from}"), self.password.is_some(), &password_key));
        };
        read(&bytes, self.password.as_ref()).map_err(refuse).ok()
    }
}
