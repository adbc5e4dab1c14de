//! File operations that work on a local folder and on HDFS, so that one test can run against both stores.

use std::fs;

use super::hdfs::Hdfs;

#[derive(Clone, Copy)]
pub enum Store {
    Local,
    Hdfs(&'static Hdfs),
}

impl Store {
    pub fn hdfs() -> Self {
        Self::Hdfs(Hdfs::shared())
    }

    /// Lists a folder. Each name comes with `true` if it is a subfolder. A missing folder gives an empty list.
    pub fn list(self, path: &str) -> Vec<(String, bool)> {
        match self {
            Self::Local => (fs::read_dir(path).into_iter().flatten().flatten())
                .map(|entry| (entry.file_name().into_string().unwrap(), entry.path().is_dir()))
                .collect(),
            Self::Hdfs(hdfs) => (hdfs.list(path).iter())
                .map(|status| (status["pathSuffix"].as_str().unwrap().to_owned(), status["type"] == "DIRECTORY"))
                .collect(),
        }
    }

    pub fn read(self, path: &str) -> Option<Vec<u8>> {
        match self {
            Self::Local => fs::read(path).ok(),
            Self::Hdfs(hdfs) => hdfs.read(path),
        }
    }

    #[track_caller]
    pub fn rename(self, from: &str, to: &str) {
        match self {
            Self::Local => fs::rename(from, to).unwrap(),
            Self::Hdfs(hdfs) => {
                let answer = hdfs.call("PUT", from, &format!("RENAME&destination={to}")).unwrap();
                assert_eq!(answer, br#"{"boolean":true}"#, "{from} was not moved to {to}");
            }
        }
    }

    /// Creates a folder and its parents, as the agents' user.
    pub fn make_folder(self, path: &str) {
        match self {
            Self::Local => fs::create_dir_all(path).unwrap(),
            Self::Hdfs(hdfs) => drop(hdfs.call("PUT", path, "MKDIRS&user.name=weir")),
        }
    }

    /// Removes a folder and everything under it, if the folder exists.
    pub fn remove(self, folder: &str) {
        match self {
            Self::Local => drop(fs::remove_dir_all(folder)),
            Self::Hdfs(hdfs) => drop(hdfs.call("DELETE", folder, "DELETE&recursive=true")),
        }
    }

    /// Copies the files under a folder. Nothing may change the folder during the copy.
    pub fn copy(self, from: &str, to: &str) {
        for (name, is_folder) in self.list(from) {
            let (original, copy) = (format!("{from}/{name}"), format!("{to}/{name}"));
            match self {
                _ if is_folder => self.copy(&original, &copy),
                Self::Local => drop(fs::create_dir_all(to).and_then(|()| fs::copy(original, copy)).unwrap()),
                Self::Hdfs(hdfs) => hdfs.write(&copy, &hdfs.read(&original).unwrap()),
            }
        }
    }

    /// Prevents agents from writing in a folder, until [`Self::allow`] is called. The folder must not exist yet.
    pub fn forbid(self, path: &str) {
        match self {
            // Tests may run as root, who ignores modes, so put a file where the folder would be.
            Self::Local => fs::write(path, "in the way\n").unwrap(),
            Self::Hdfs(hdfs) => hdfs.make_folder(path, 0o755),
        }
    }

    pub fn allow(self, path: &str) {
        match self {
            Self::Local => fs::remove_file(path).unwrap(),
            Self::Hdfs(hdfs) => hdfs.make_folder(path, 0o777),
        }
    }
}
