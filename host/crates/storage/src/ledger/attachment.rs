//! The part of a position that is large and seldom changes, such as the offsets of 50,000 idle logs.
//!
//! An attachment is a separate file, beside the snapshots and beside each backup, so a commit need not write it again
//! while it is unchanged. It is written before the first snapshot that names it, and removed after the last.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{LedgerError, Result, Snapshot};
use crate::store::Location;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub(super) digest: String,
    /// The file's name in the ledger's folder. The commit that writes the file chooses the name.
    pub(super) file: String,
    #[serde(skip)]
    bytes: Arc<[u8]>,
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Attachment {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: format!("{:.16x}", Sha256::digest(&bytes)), file: String::new(), bytes: bytes.into() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Snapshot {
    pub(super) fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.sources.values().flat_map(|partitions| partitions.values()).flat_map(|it| &it.attachment)
    }

    pub(super) fn attachments_mut(&mut self) -> impl Iterator<Item = &mut Attachment> {
        self.sources.values_mut().flat_map(|partitions| partitions.values_mut()).flat_map(|it| &mut it.attachment)
    }

    /// Gives a decoded snapshot the bytes of its attachments. Only the attachments that `known` lacks are read.
    pub(super) fn load_attachments(
        &mut self,
        known: Option<&Self>,
        path: &Location,
        read: impl Fn(&Attachment) -> Result<Vec<u8>>,
    ) -> Result<()> {
        for attachment in self.attachments_mut() {
            let found = match known.and_then(|known| known.attachments().find(|it| *it == attachment)) {
                Some(same) => same.clone(),
                None => Attachment::new(read(attachment)?),
            };
            if found != *attachment {
                return Err(LedgerError::Damaged(path.clone(), "an attachment does not match its digest".to_owned()));
            }
            attachment.bytes = found.bytes;
        }
        Ok(())
    }
}
