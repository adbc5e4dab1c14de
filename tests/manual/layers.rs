//! The layers of `docs/internals/architecture.md`. The compiler keeps the crates in order, and this test keeps the
//! modules inside each crate in order. Unit tests and model tests may use any layer of their crate.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use fancy_regex::Regex;

use super::files;
use crate::support::checkout;

/// A crate's source folder, a module in that crate, and the module's children from the bottom up.
const LAYERS: &[(&str, &str, &str)] = &[
    ("host/crates/core/src", "", "debounce failpoint ids os seeded sequencer text config event fault metrics"),
    ("host/crates/parquet/src", "", "schema row fill infer file"),
    (
        "host/crates/storage/src",
        "",
        "envelope store format hive manifest ledger publish channel_log dead_letters table",
    ),
    ("host/crates/wasm/src", "", "sandbox chain"),
    ("host/src", "", "connector guest_project topology flow repair agent cli"),
    ("host/src", "connector", "java_regex unsupported component protocol source sink channel"),
];

/// The path of a file's module, from the crate's root.
fn module_of(file: &Path, root: &Path) -> Vec<String> {
    let path = file.strip_prefix(root).unwrap().with_extension("");
    let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
    names.filter(|name| !["mod", "lib", "main"].contains(&name.as_str())).collect()
}

/// The paths from the crate's root that a module names through `crate::` or `super::`, outside comments and tests.
fn imports(text: &str, module: &[String]) -> Vec<Vec<String>> {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:crate::|((?:super::)+))((?:\w+::)*)(\w+|\{[^}]*\})").unwrap());
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let code =
        String::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")).map(|line| format!("{line} ")));
    let mut paths = Vec::new();
    for found in PATH.captures_iter(code.as_str()).map(Result::unwrap) {
        let steps_up = found.get(1).map_or(module.len(), |supers| supers.as_str().matches("::").count());
        let start = &module[..module.len().saturating_sub(steps_up)];
        for last in found[3].trim_matches(['{', '}']).split(',') {
            let rest = format!("{}{}", &found[2], last.trim());
            paths.push(start.iter().cloned().chain(rest.split("::").map(str::to_owned)).collect());
        }
    }
    paths
}

#[test]
fn no_module_imports_from_a_layer_above_it() {
    let mut faults = Vec::new();
    for &(root, parent, children) in LAYERS {
        let depth = usize::from(!parent.is_empty());
        let layer = |path: &[String]| {
            let child = path.get(depth).filter(|_| parent.is_empty() || path[0] == parent)?;
            children.split(' ').position(|name| name == child)
        };
        for file in files(&[&format!("{root}/{parent}")], "rs") {
            let module = module_of(&file, &checkout(root));
            if module.len() == depth || module.iter().any(|name| name == "tests" || name == "model") {
                continue;
            }
            let own = layer(&module).unwrap_or_else(|| panic!("give {} a place in LAYERS", module.join("::")));
            let upward = imports(&fs::read_to_string(&file).unwrap(), &module).into_iter();
            let upward = upward.filter(|path| layer(path).is_some_and(|other| other > own));
            faults.extend(upward.map(|path| format!("{} imports {}", file.display(), path.join("::"))));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
