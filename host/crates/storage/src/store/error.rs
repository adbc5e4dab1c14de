//! The error of a call to a store. Each error names the action, the location and the cause.

use std::{fmt, io};

use super::Location;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    NotFound,
    Exists,
    Forbidden,
    Full,
    /// The store did not answer. The call may have taken effect, or may still take effect later.
    Unreachable,
    Other,
}

impl From<io::ErrorKind> for Kind {
    fn from(kind: io::ErrorKind) -> Self {
        match kind {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::NotFound,
            io::ErrorKind::AlreadyExists | io::ErrorKind::DirectoryNotEmpty => Self::Exists,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Self::Forbidden,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub struct StoreError {
    pub kind: Kind,
    /// The verb that completes "cannot …" in the message.
    pub action: &'static str,
    pub location: Location,
    pub cause: String,
    /// How to fix the error, if the usual advice for `kind` does not apply.
    pub help: Option<&'static str>,
}

impl StoreError {
    pub fn new(kind: Kind, action: &'static str, location: &Location, cause: impl fmt::Display) -> Self {
        Self { kind, action, location: location.clone(), cause: cause.to_string(), help: None }
    }

    pub fn with_help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    pub fn io(action: &'static str, location: &Location) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::new(error.kind().into(), action, location, error)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The text is escaped, because the name may come from a listing and the cause from a server.
        out.write_str(&weir_core::text::escape::plain(&format!(
            "cannot {} {}: {}",
            self.action, self.location, self.cause
        )))?;
        if let Some(help) = self.help {
            return write!(out, " (help: {help})");
        }
        let help = match self.kind {
            Kind::Forbidden => "let the agent's user write there",
            Kind::Full => "free some space, or raise the quota",
            Kind::Unreachable => "check that HDFS is up, and that hdfs.path or fs.defaultFS has its address",
            Kind::Exists => "move what has that name out of the way",
            Kind::NotFound | Kind::Other => return Ok(()),
        };
        write!(out, " (help: {help})")
    }
}
