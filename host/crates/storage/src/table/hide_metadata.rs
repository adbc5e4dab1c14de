//! Hides from queries, and makes private, the metadata that earlier releases left visible under a table's `_weir`.

use anyhow::{Context, Result};

use super::layout::Shape;
use super::notifications::OWED;
use super::partition::REQUESTS;
use super::rewrites::area::RewriteArea;
use crate::manifest::Manifest;
use crate::store::{Location, Stores};

/// Any process may call this at any time. A folder that fails holds up no other.
pub fn hide_metadata(stores: &Stores, root: &Location, shape: &Shape) -> Result<()> {
    let (store, rewrites) = (stores.of(root), RewriteArea::of(stores, root));
    let mut outcome = rewrites.make_private();
    if !shape.has_hive_partitions() {
        outcome = outcome.and(rewrites.hide());
        for folder in [Manifest::of(stores, root).folder(), &root.join(REQUESTS.folder), &root.join(OWED.folder)] {
            outcome = outcome.and(store.hide_contents(folder));
        }
    }
    outcome.with_context(|| {
        format!(
            "others may be able to read what is under {} (help: run `weir compact` as its owner)",
            root.join("_weir")
        )
    })
}
