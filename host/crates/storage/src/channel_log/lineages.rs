//! Carries the lineage of events through a channel.
//!
//! Each lineage is written once, to a file that is named by its digest. A record's tag is that name, and then the
//! record's epoch.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use weir_core::event::{Batch, Lineage};

use super::folder::Folder;
use super::record::TAG_DIGITS;
use crate::store::{Access, Local, Store};

pub struct Lineages {
    folder: Folder,
    /// The lineages met so far, with their tags. There is about one for each source and swap.
    known: Vec<(String, Option<Arc<Lineage>>)>,
}

impl Lineages {
    pub fn of(folder: &Folder) -> Self {
        Self { folder: folder.clone(), known: Vec::new() }
    }

    /// Returns the tag for the batch's records. The lineage's file is on disk by then, and so before any such record.
    pub fn tag(&mut self, batch: &Batch) -> Result<String> {
        let Some(lineage) = batch.lineage() else { return Ok(String::new()) };
        Ok(self.save(lineage)? + &batch.epoch.map(String::from).unwrap_or_default())
    }

    /// Gives a batch the lineage and the epoch that its tag names.
    pub(super) fn restore(&mut self, tag: &str, batch: &mut Batch) {
        if let Some((name, epoch)) = tag.split_at_checked(TAG_DIGITS) {
            batch.epoch = epoch.parse().ok();
            batch.set_lineage(self.find(name).unwrap_or_default());
        }
    }

    fn save(&mut self, lineage: &Arc<Lineage>) -> Result<String> {
        if let Some((tag, _)) = self.known.iter().rfind(|(_, known)| known.as_ref() == Some(lineage)) {
            return Ok(tag.clone());
        }
        let json = serde_json::to_vec(lineage)?;
        let tag = tag_of(&json);
        if self.load(&tag).is_err() {
            let (draft, file) = (self.folder.lineage("draft"), self.folder.lineage(&tag));
            Local.make_folder(&file.parent(), Access::Owner)?;
            Local.remove(&draft)?;
            let mut open = Local.create(&draft, Access::Owner)?;
            open.write(json.into())?;
            open.close()?;
            Local.replace(&draft, &file)?;
        }
        self.known.push((tag.clone(), Some(lineage.clone())));
        Ok(tag)
    }

    /// `None` if the lineage's file is lost, which holds up no event.
    fn find(&mut self, tag: &str) -> Option<Arc<Lineage>> {
        if let Some((_, lineage)) = self.known.iter().rfind(|(known, _)| known == tag) {
            return lineage.clone();
        }
        let warn = |error: &_| tracing::warn!("{error:#}. The accounts will not say which guests shaped its events");
        let lineage = self.load(tag).inspect_err(warn).ok().map(Arc::new);
        self.known.push((tag.to_owned(), lineage.clone()));
        lineage
    }

    fn load(&self, tag: &str) -> Result<Lineage> {
        let file = self.folder.lineage(tag);
        let json = fs::read(file.path()).with_context(|| format!("cannot read {file}"))?;
        let lineage = serde_json::from_slice(&json).ok().filter(|_| tag_of(&json) == tag);
        lineage.with_context(|| format!("{file} is damaged"))
    }
}

fn tag_of(json: &[u8]) -> String {
    format!("{:.TAG_DIGITS$x}", Sha256::digest(json))
}
