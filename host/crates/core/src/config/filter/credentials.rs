//! The `hadoop` config filter, which reads the stores that `hadoop credential create` writes.

use std::path::{Path, PathBuf};

use super::jceks::{self, Unreadable};
use crate::config::properties::read_up_to;
use crate::config::{Invalid, Section};

const PATHS: &str = "credential.provider.path";
const PASSWORD_FILE: &str = "credstore.java-keystore-provider.password-file";
const PASSWORD_VARIABLE: &str = "HADOOP_CREDSTORE_PASSWORD";
const MAX_FILE_BYTES: u64 = 8 << 20;

pub struct Credentials {
    stores: Vec<PathBuf>,
    password_file: Option<PathBuf>,
}

impl Credentials {
    /// The password file is looked for in `conf_folder`, because that folder comes first on Flume's class path.
    pub fn configure(keys: &mut Section, conf_folder: Option<&Path>) -> Option<Self> {
        let meaning = "For `hadoop`: stores such as `jceks://file/etc/flume/secrets.jceks`, with commas between them.";
        let urls: Option<String> = keys.required(PATHS, meaning);
        let meaning = "A file in the `-c` folder with the stores' password. `HADOOP_CREDSTORE_PASSWORD` overrides it.";
        let password_file: Option<String> = keys.optional(PASSWORD_FILE, "the password is `none`", meaning);
        let stores: Result<_, _> =
            urls?.split(',').map(str::trim).filter(|url| !url.is_empty()).map(local_path).collect();
        Some(Self {
            stores: stores.map_err(|what| keys.error(PATHS, what)).ok()?,
            password_file: password_file.map(|name| conf_folder.unwrap_or(Path::new("")).join(name)),
        })
    }

    /// Returns the secret from the first store that has the alias.
    pub fn get(&self, alias: &str) -> Result<String, Invalid> {
        let password = self.password()?;
        for path in &self.stores {
            let found = jceks::secret(&read(path)?, &password, alias).map_err(|why| match why {
                Unreadable::Password => Invalid::new(
                    format!("the password does not open {path:?}"),
                    format!("set {PASSWORD_VARIABLE}, or name a file that holds it with {PASSWORD_FILE}"),
                ),
                Unreadable::Damaged => Invalid::new(
                    format!("{path:?} is damaged, or is no JCEKS store of credentials"),
                    "make it with `hadoop credential create`",
                ),
            })?;
            if let Some(secret) = found {
                return Ok(secret);
            }
        }
        Err(Invalid::new("no store has that alias", format!("add it with `hadoop credential create {alias}`")))
    }

    fn password(&self) -> Result<String, Invalid> {
        match (std::env::var(PASSWORD_VARIABLE), &self.password_file) {
            (Ok(password), _) => Ok(password),
            (_, Some(file)) => Ok(encoding_rs::UTF_8.decode(&read(file)?).0.trim().to_owned()),
            _ => Ok("none".to_owned()),
        }
    }
}

fn local_path(url: &str) -> Result<PathBuf, Invalid> {
    let path = ["jceks://file", "localjceks://file"].iter().find_map(|start| url.strip_prefix(start));
    path.filter(|path| path.starts_with('/')).map(PathBuf::from).ok_or_else(|| {
        Invalid::new(
            format!("Weir reads only JCEKS stores on the agent's own disk, and not {url:?}"),
            "copy the store here, as with `hdfs dfs -get`, and write jceks://file/PATH",
        )
    })
}

fn read(path: &Path) -> Result<Vec<u8>, Invalid> {
    let cause = match read_up_to(path, MAX_FILE_BYTES + 1) {
        Ok(bytes) if bytes.len() as u64 <= MAX_FILE_BYTES => return Ok(bytes),
        Ok(_) => "it is larger than 8 MiB".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Invalid::new(format!("cannot read {path:?}: {cause}"), "name a file that the agent's user can read"))
}
