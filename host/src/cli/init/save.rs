//! Writes the configuration and the schema. Each file appears whole, and a failure leaves no new file or folder.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::request::Request;

pub fn refuse_to_overwrite(request: &Request) -> Result<()> {
    for file in [request.configuration_file(), request.schema_file()] {
        match file.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => bail!("{file:?} is a folder\n  help: name another DIR"),
            Ok(_) if !request.flags.force => {
                bail!("{file:?} exists\n  help: name another DIR, or pass --force to replace it")
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn save(request: &Request, configuration: &str, schema: &str) -> Result<()> {
    let new_folders = Vec::from_iter(request.dir.ancestors().take_while(|folder| !folder.exists()));
    let saved = write_both(request, configuration, schema);
    if saved.is_err() {
        new_folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
    saved.with_context(|| format!("cannot write in {:?}", request.dir))
}

fn write_both(request: &Request, configuration: &str, schema: &str) -> io::Result<()> {
    fs::create_dir_all(&request.dir)?;
    // A consumer's settings may hold a password.
    let mode = if request.flags.consumer_property.is_empty() { 0o666 } else { 0o600 };
    let (configuration, schema) = (stage(&request.dir, configuration, mode)?, stage(&request.dir, schema, 0o666)?);
    let is_forced = request.flags.force;
    let publish = |file: NamedTempFile, path| if is_forced { file.persist(path) } else { file.persist_noclobber(path) };
    publish(schema, request.schema_file())?;
    if let Err(failure) = publish(configuration, request.configuration_file()) {
        if !is_forced {
            fs::remove_file(request.schema_file())?;
        }
        return Err(failure.error);
    }
    Ok(())
}

fn stage(folder: &Path, text: &str, mode: u32) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}
