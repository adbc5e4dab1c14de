//! Where `weir@NAME.service` keeps things, so that commands find them unaided.

use std::path::{Path, PathBuf};

/// Of the user `weir`.
pub const HOME: &str = "/var/lib/weir";

/// The service's `--state-dir`, if this is a service's file and the user is the service's.
/// Anyone else would fail to write there, or leave files that the service cannot.
pub fn state_folder(home: &Path, first_file: &Path) -> Option<PathBuf> {
    let is_of_service = home == Path::new(HOME) && first_file.parent()? == Path::new("/etc/weir");
    let name = first_file.file_stem().filter(|_| is_of_service && first_file.extension() == Some("conf".as_ref()))?;
    Some(home.join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_services_user_gets_the_folder_that_the_unit_names() {
        let folder = |home: &str, file: &str| state_folder(Path::new(home), Path::new(file));
        assert_eq!(folder(HOME, "/etc/weir/app.logs.conf"), Some("/var/lib/weir/app.logs".into()));
        assert_eq!(folder("/root", "/etc/weir/logs.conf"), None);
        assert_eq!(folder(HOME, "/etc/weir/drafts/logs.conf"), None);
        assert_eq!(folder(HOME, "/etc/weir/logs.properties"), None);
    }
}
