//! A value in a store that can be compared and swapped.
//!
//! The value is the name of an empty file in the cell's folder. A rename is atomic and fails if its source is missing,
//! on HDFS and on a local disk alike, so renaming that file is a compare-and-swap.
//!
//! A cell must never be given a value that it has had before. Otherwise a rename that was delayed could succeed
//! against the later use of its value.

use super::{Access, Location, Result, Store};

const READ_ATTEMPTS: usize = 20;

pub(crate) struct Cell<'a> {
    store: &'a dyn Store,
    folder: Location,
}

impl<'a> Cell<'a> {
    pub fn at(store: &'a dyn Store, folder: Location) -> Self {
        Self { store, folder }
    }

    /// Gives the cell a value. This step is not atomic, so processes that race to create a cell must each create it in
    /// a folder of their own, and then rename that folder into place.
    pub fn create(&self, value: &str) -> Result<()> {
        self.store.make_folder(&self.folder, Access::Everyone)?;
        self.store.create(&self.folder.join(value), Access::Everyone)?.close()
    }

    /// Lists the cell's folder until `choose` finds the value among the names. `None` if it never does.
    ///
    /// A listing is not atomic, so a listing during a swap may show both names, or neither.
    pub fn read(&self, choose: impl Fn(&[String]) -> Option<&String>) -> Result<Option<String>> {
        for _ in 0..READ_ATTEMPTS {
            if let Some(value) = choose(&self.store.list(&self.folder)?) {
                return Ok(Some(value.clone()));
            }
        }
        Ok(None)
    }

    /// Sets the value to `new` if it is `expected`, and returns false if it is no longer `expected`.
    ///
    /// A rename can time out and still take effect. So after false the swap may have been this call's own, and after
    /// an error the swap may have happened, or may yet happen.
    pub fn compare_and_swap(&self, expected: &str, new: &str) -> Result<bool> {
        let expected = self.folder.join(expected);
        match self.store.rename(&expected, &self.folder.join(new)) {
            Ok(()) => Ok(true),
            Err(error) if self.store.exists(&expected)? => Err(error),
            Err(_) => Ok(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Local;

    #[test]
    fn of_two_swaps_from_one_value_only_the_first_succeeds() {
        let folder = tempfile::tempdir().unwrap();
        let cell = Cell::at(&Local, Location::local(&folder.path().join("head")));
        assert_eq!(cell.read(|names| names.first()).unwrap(), None);
        cell.create("first").unwrap();
        assert!(cell.compare_and_swap("first", "winner").unwrap());
        assert!(!cell.compare_and_swap("first", "loser").unwrap());
        assert_eq!(cell.read(|names| names.first()).unwrap().as_deref(), Some("winner"));
    }
}
