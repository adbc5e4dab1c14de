//! Reads `flume-env.sh`, from which Flume agents get their environment and most of their `-D` properties.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

/// The variable that passes `JAVA_OPTS` back from the shell. Its presence shows that the file has been read.
const OPTIONS: &str = "WEIR_JAVA_OPTS";

/// As in flume-ng, `JAVA_OPTS` counts only if the file sets it.
const SCRIPT: &str = r#"
weir_command=("$@") JAVA_OPTS=
source "$0"
export FLUME_CLASSPATH WEIR_JAVA_OPTS="$JAVA_OPTS"
exec "${weir_command[@]}"
"#;

/// Returns the properties that the folder's `flume-env.sh` sets, as `key=value`.
///
/// Only a shell can evaluate the file. So this process execs bash, which sources the file and execs this command again.
/// The process id stays the same, for any start script that has recorded it.
pub fn properties(folder: Option<&Path>) -> Result<Vec<String>> {
    let Some(file) = folder.map(|folder| folder.join("flume-env.sh")).filter(|file| file.is_file()) else {
        return Ok(Vec::new());
    };
    if let Some(options) = env::var_os(OPTIONS) {
        let options = options.to_string_lossy();
        return Ok(options
            .split_ascii_whitespace()
            .filter_map(|word| word.strip_prefix("-D"))
            .map(str::to_owned)
            .collect());
    }
    let mut shell = Command::new("bash");
    shell.args(["-c", SCRIPT]).arg(std::path::absolute(&file)?).arg(env::current_exe()?).args(env::args_os().skip(1));
    Err(shell.exec())
        .with_context(|| format!("cannot start bash to read {file:?} (help: install it, or use `weir run`)"))
}
