//! Where a table is kept, so that one scenario runs on a local folder and on HDFS.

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

    /// The names in a folder, each with whether it is a folder too. One that does not exist is empty.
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

    /// As the agents' user.
    pub fn make_folder(self, path: &str) {
        match self {
            Self::Local => fs::create_dir_all(path).unwrap(),
            Self::Hdfs(hdfs) => drop(hdfs.call("PUT", path, "MKDIRS&user.name=weir")),
        }
    }

    /// With all that is below it. It need not exist.
    pub fn remove(self, folder: &str) {
        match self {
            Self::Local => drop(fs::remove_dir_all(folder)),
            Self::Hdfs(hdfs) => drop(hdfs.call("DELETE", folder, "DELETE&recursive=true")),
        }
    }

    /// Copies the files below a folder that nothing is changing.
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

    /// Keeps agents from writing in a folder that does not exist yet.
    pub fn forbid(self, path: &str) {
        match self {
            // Modes do not bind root, whom tests may run as.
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
