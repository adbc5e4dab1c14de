//! What clients and servers share of TLS: Java's stores, and Flume's keys for them.

pub mod file;
pub mod global;
mod policy;
pub mod store;
mod store_keys;

pub use self::policy::Policy;
pub use self::store_keys::StoreKeys;
