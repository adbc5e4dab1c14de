//! Gives a file that begins in staging the group and the ACL that it would have got in the folder where it will end.
//!
//! Only a superuser can give a file to any group, but every new file or folder inherits from the folder that it is made
//! in, and keeps that through a rename. So an empty folder is made in the destination and moved to staging, and files
//! are created through it. No file is ever open in the destination, or gets its erasure coding.

use sha2::{Digest, Sha256};

use super::{Access, Kind, Location, OpenFile, Result, Store, StoreError};

/// Starts the name of a folder in staging. The rest stands for what files inherit from it.
const TEMPLATE: &str = ".like-";
/// Starts the name of such a folder for the moment that it is in the destination. Anyone may remove it there.
const DRAFT: &str = ".weir-like-";
const ATTEMPTS: usize = 5;

/// A digest of the group and the default ACL that a folder gives to what is made in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Inheritance(String);

impl Inheritance {
    pub(super) fn of(group: &str, default_acl: &[u8]) -> Self {
        let digest = Sha256::new().chain_update(group).chain_update([0]).chain_update(default_acl).finalize();
        Self(digest[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

/// How to create files as if in some folder.
pub struct Origin {
    pub inheritance: Inheritance,
    /// `None` if staging gives the same.
    template: Option<Location>,
}

impl Origin {
    pub fn create(&self, store: &dyn Store, file: &Location) -> Result<Box<dyn OpenFile>> {
        match &self.template {
            Some(template) => store.create_through(template, file),
            None => store.create(file, Access::Everyone),
        }
    }
}

impl dyn Store + '_ {
    /// Prepares `staging` for files that will be moved to `destination`, which need not exist yet.
    pub fn origin(&self, staging: &Location, destination: &Location) -> Result<Origin> {
        let usual = self.inheritance(staging)?;
        let mut attempts = 1..ATTEMPTS;
        loop {
            let (nearest, inheritance) = self.nearest_folder(destination)?;
            match (inheritance != usual).then(|| self.template(staging, &nearest, &inheritance)).transpose() {
                Ok(template) => return Ok(Origin { inheritance, template }),
                // The destination has been moved away, or someone has taken the draft for a leftover.
                Err(error) if error.kind == Kind::NotFound && attempts.next().is_some() => {}
                // The draft's name would make each retry look like another fault.
                Err(error) => return Err(StoreError { action: "write to", location: nearest, ..error }),
            }
        }
    }

    /// The folder itself or its nearest parent that exists. Folders that are made below it pass the same on.
    pub fn nearest_folder(&self, folder: &Location) -> Result<(Location, Inheritance)> {
        match self.inheritance(folder) {
            Err(error) if error.kind == Kind::NotFound && folder.parent() != *folder => {
                self.nearest_folder(&folder.parent())
            }
            found => Ok((folder.clone(), found?)),
        }
    }

    fn template(&self, staging: &Location, model: &Location, wanted: &Inheritance) -> Result<Location> {
        let named = |Inheritance(digest): &Inheritance| staging.join(&format!("{TEMPLATE}{digest}"));
        if self.exists(&named(wanted))? {
            return Ok(named(wanted));
        }
        let draft = model.join(&format!("{DRAFT}{}", weir_core::ids::random_name()));
        self.make_folder(&draft, Access::Everyone)?;
        // The model may have been changed since it was looked at.
        let moved =
            self.inheritance(&draft).map(|got| named(&got)).and_then(|template| match self.rename(&draft, &template) {
                Err(error) if !self.exists(&template)? => Err(error),
                _ => Ok(template),
            });
        // This draft if another thread was first, and those that crashes have left.
        for name in self.list(model).unwrap_or_default().iter().filter(|name| name.starts_with(DRAFT)) {
            self.remove(&model.join(name)).ok();
        }
        moved
    }
}
