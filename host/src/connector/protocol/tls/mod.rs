//! What TLS clients and servers share: Java's key stores and trust stores, and Flume's keys for stores, protocols and
//! cipher suites. Stores are read when the configuration is loaded, so a bad store is reported at its key.

pub mod file;
pub mod global;
mod policy;
pub mod store;
mod store_keys;

pub use self::policy::Policy;
pub use self::store_keys::StoreKeys;
