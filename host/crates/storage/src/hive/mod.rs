//! A client for the Hive metastore, from Hive 1.1 to Hive 4. It knows nothing of Weir's tables.
//!
//! Every call has a deadline, and the size and depth of every answer are bounded. A connection serves one piece of
//! work, so no connection is ever found stale.
//!
//! - [`thrift`] encodes values, and [`objects`] reads and builds the metastore's tables and partitions from them.
//! - [`transport`] carries the bytes, through SASL if the metastore asks for Kerberos ([`gssapi`]).
//! - [`client`] makes the calls, and [`Metastore`] finds a server that answers.

mod client;
mod gssapi;
mod metastore;
mod objects;
mod thrift;
mod transport;

pub use self::client::{Client, Refusal};
pub use self::metastore::{Metastore, TableName};
pub use self::objects::{Column, Definition, StorageFormat, Table};
