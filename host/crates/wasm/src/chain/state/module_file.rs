//! A module as it was read from a file, from HDFS or from the binary.

use std::borrow::Cow;

use crate::sandbox::digest;

/// A module's bytes, as read at one moment.
pub struct ModuleFile {
    /// Where the bytes came from: a built-in guest's name, a path or a URL.
    pub name: String,
    pub bytes: Cow<'static, [u8]>,
    pub digest: String,
}

impl ModuleFile {
    pub fn new(name: String, bytes: Cow<'static, [u8]>) -> Self {
        Self { name, digest: digest(&bytes), bytes }
    }
}
