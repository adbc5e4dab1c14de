//! Translates between flume-ng's way of writing flags and Weir's.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use weir_core::text::escape::quoted;

use crate::cli::run;

const FOR_THE_JVM: [&str; 4] = ["-X", "-javaagent", "-agentlib", "-agentpath"];

/// The long flags, which Flume also accepts with a single dash.
const LONG_NAMES: &str = "name conf conf-file no-reload-conf classpath dryrun plugins-path poll-interval conf-uri \
                          conf-user user conf-password pwd auth-provider conf-provider prov backup-directory \
                          zkConnString zkBasePath help";

/// Rewrites the whole command line of `weir agent` so that clap can parse it. Other commands are left unchanged.
pub fn for_clap(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1).is_none_or(|command| command != "agent" && command != "node") {
        return words;
    }
    words.retain(|word| !FOR_THE_JVM.iter().any(|start| word.as_bytes().starts_with(start.as_bytes())));
    for word in &mut words {
        let Some(flag) = word.to_str().and_then(|word| word.strip_prefix('-')) else { continue };
        let name = flag.split('=').next().unwrap_or_default();
        if LONG_NAMES.split(' ').any(|long| long == name) {
            *word = format!("--{flag}").into();
        } else if let Some(short @ ("-n" | "-f" | "-c")) = Some(flag) {
            // Flume also accepts the short flags with two dashes.
            *word = short.to_owned().into();
        }
    }
    words
}

/// The equivalent `weir run` command, quoted for a shell. Passwords are left out.
pub fn of_run(arguments: &run::Arguments) -> String {
    let configuration = &arguments.configuration;
    let mut words = vec!["weir run".to_owned()];
    let paths = configuration.files.iter().map(|file| ("-f", file));
    let paths = paths.chain(configuration.hadoop.iter().map(|folder| ("-c", folder)));
    let paths = paths.chain(configuration.state_dir.iter().map(|folder| ("--state-dir", folder)));
    words.extend(paths.map(|(flag, path)| format!("{flag} {}", quoted(&path.to_string_lossy()))));
    words.extend(configuration.agent.iter().map(|name| format!("-n {}", quoted(name))));
    words.extend(configuration.properties.iter().map(|pair| quoted(&format!("-D{}", without_secret(pair)))));
    words.extend(arguments.http.iter().map(|address| format!("--http {}", quoted(&address.to_string()))));
    let flags = [
        ("--no-reload-conf", arguments.no_reload_conf),
        ("--skip-broken", arguments.skip_broken),
        ("--drain", arguments.drain),
        ("--log-format json", crate::cli::logging::is_json()),
    ];
    words.extend(flags.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag.to_owned()));
    words.join(" ")
}

pub fn without_secret(pair: &str) -> String {
    match pair.split_once('=') {
        Some((key, _)) if weir_core::config::is_secret(key) => format!("{key}=…"),
        _ => pair.to_owned(),
    }
}
