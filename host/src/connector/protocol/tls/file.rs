//! Reads a small file that a setting names, such as a key store or a keytab.

use std::fs;
use std::io;
use std::path::Path;

use weir_core::config::Invalid;

const LARGEST: u64 = 8 << 20;

pub fn read(path: &Path) -> Result<Vec<u8>, Invalid> {
    let bytes = fs::metadata(path).and_then(|found| match found.is_file() {
        // A pipe or a device might never end.
        false => Err(io::Error::other("it is not a file")),
        true if found.len() > LARGEST => Err(io::Error::other("it is larger than 8 MiB")),
        true => fs::read(path),
    });
    bytes.map_err(|error| {
        Invalid::new(format!("cannot read {}: {error}", path.display()), "name a file that the agent's user can read")
    })
}
