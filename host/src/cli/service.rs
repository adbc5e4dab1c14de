//! The paths that `weir@NAME.service` uses, so that commands can find a service's state without flags.

use std::path::{Path, PathBuf};

/// The home folder of the user `weir`.
pub const HOME: &str = "/var/lib/weir";

/// The service's `--state-dir`, if `first_file` is a service's configuration and `home` is the service user's. Any
/// other user would fail to write there, or would leave files that the service cannot write.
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
