//! Gives a file in staging the group and the ACL that it would have inherited in its destination folder.
//!
//! Only a superuser can give a file to any group. But every new file or folder inherits from the folder in which it is
//! made, and keeps what it inherited through a rename. So an empty template folder is made in the destination and moved
//! to staging, and files are created in the template. No file is ever open in the destination, or gets the
//! destination's erasure coding.

use sha2::{Digest, Sha256};

use super::{Access, Kind, Location, OpenFile, Result, Store, StoreError};

/// The prefix of a template folder in staging. The rest of the name is the digest of what files inherit from the
/// folder.
const TEMPLATE: &str = ".like-";
/// The prefix of a template folder while it is briefly in the destination. Any writer may remove such a folder.
const DRAFT: &str = ".weir-like-";
const ATTEMPTS: usize = 5;

/// A digest of the group and the default ACL that new files inherit from a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Inheritance(String);

impl Inheritance {
    pub(super) fn of(group: &str, default_acl: &[u8]) -> Self {
        let digest = Sha256::new().chain_update(group).chain_update([0]).chain_update(default_acl).finalize();
        Self(digest[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

/// Creates files in staging with the group and ACL of a destination folder.
pub struct FileCreator {
    pub inheritance: Inheritance,
    /// The template folder, or `None` if staging already gives the same group and ACL.
    template: Option<Location>,
}

impl FileCreator {
    pub fn create(&self, store: &dyn Store, file: &Location) -> Result<Box<dyn OpenFile>> {
        match &self.template {
            Some(template) => store.create_through(template, file),
            None => store.create(file, Access::Everyone),
        }
    }
}

impl dyn Store + '_ {
    /// Prepares `staging` for files that will be moved to `destination`, which need not exist yet.
    pub fn origin(&self, staging: &Location, destination: &Location) -> Result<FileCreator> {
        let usual = self.inheritance(staging)?;
        let mut attempts = 1..ATTEMPTS;
        loop {
            let (nearest, inheritance) = self.nearest_folder(destination)?;
            match (inheritance != usual).then(|| self.template(staging, &nearest, &inheritance)).transpose() {
                Ok(template) => return Ok(FileCreator { inheritance, template }),
                // The destination has been moved away, or another writer has removed the draft as an orphan.
                Err(error) if error.kind == Kind::NotFound && attempts.next().is_some() => {}
                // The error names the folder, because the draft's random name would make each retry look like a new
                // fault.
                Err(error) => return Err(StoreError { action: "write to", location: nearest, ..error }),
            }
        }
    }

    /// Returns the folder or its nearest existing ancestor, and what files inherit there. Folders that are later made
    /// below that ancestor pass on the same group and ACL.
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
        // The template is named after what the draft really inherited, since the model folder may have changed since it
        // was read.
        let moved =
            self.inheritance(&draft).map(|got| named(&got)).and_then(|template| match self.rename(&draft, &template) {
                Err(error) if !self.exists(&template)? => Err(error),
                _ => Ok(template),
            });
        // Remove the drafts that crashes have left, and this draft if another thread made the template first.
        for name in self.list(model).unwrap_or_default().iter().filter(|name| name.starts_with(DRAFT)) {
            self.remove(&model.join(name)).ok();
        }
        moved
    }
}
