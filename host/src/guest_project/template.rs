//! Writes a new project from the files in `guest-interceptors/`, which are embedded in the binary.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, DirEntry, include_dir};
use weir_wasm::sandbox::CONTRACT;

use super::project::MANIFEST;
use super::{Language, Project};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../guest-interceptors/templates");
static SDK_SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../guest-interceptors/sdk/src");
const SDK_MANIFEST: &str = include_str!("../../../guest-interceptors/sdk/Cargo.toml");

/// Creates a project in `folder`, which must be new or empty. The guest is named after the folder.
pub fn create(folder: &Path, language: Language) -> Result<Project> {
    let name = std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let project = Project::new(folder.to_owned(), name, language)?;
    let is_free = !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} is there already\n  help: choose another name, or an empty folder", folder.display());
    for (path, text) in contents(&project)? {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(project)
}

fn contents(project: &Project) -> Result<Vec<(PathBuf, String)>> {
    let guide = project.language.guide();
    let blanks = [
        ("{{name}}", &*project.name),
        ("{{language}}", guide.title),
        ("{{source}}", guide.source),
        ("{{needs}}", guide.needs),
        ("{{lint}}", guide.lint),
    ];
    let fill = |text: &str| blanks.iter().fold(text.to_owned(), |text, (blank, value)| text.replace(blank, value));
    let mut files = Vec::new();
    for (path, text) in texts(&TEMPLATES) {
        let Ok(path) = path.strip_prefix("common").or(path.strip_prefix(guide.template)) else { continue };
        // The `.in` suffix keeps a template's manifest from being mistaken for a package of this repository.
        let is_disguised = path.extension().is_some_and(|extension| extension == "in");
        files.push((if is_disguised { path.with_extension("") } else { path.to_owned() }, fill(text)));
    }
    files.extend([
        (MANIFEST.into(), serde_json::to_string_pretty(project)? + "\n"),
        (".gitignore".into(), guide.generated.iter().fold("/*.wasm\n".to_owned(), |text, name| text + name + "\n")),
        ("wit/interceptor.wit".into(), CONTRACT.to_owned()),
    ]);
    if project.language == Language::Rust {
        // The SDK goes two folders down, so that its relative path to wit/ is the same as in this repository.
        let sdk = Path::new("weir/sdk");
        files.push((sdk.join("Cargo.toml"), standing_alone(SDK_MANIFEST)));
        files.extend(texts(&SDK_SOURCE).into_iter().map(|(path, text)| (sdk.join("src").join(path), text.to_owned())));
    }
    Ok(files)
}

/// Every text file below a folder, with its path.
fn texts(folder: &'static Dir) -> Vec<(&'static Path, &'static str)> {
    let of_entry = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(folder) => texts(folder),
        DirEntry::File(file) => Vec::from_iter(file.contents_utf8().map(|text| (file.path(), text))),
    };
    folder.entries().iter().flat_map(of_entry).collect()
}

/// Rewrites the SDK's manifest so that it inherits nothing from this workspace.
fn standing_alone(manifest: &str) -> String {
    let inherited = [
        ("rust-version", concat!('"', env!("CARGO_PKG_RUST_VERSION"), '"')),
        ("version", concat!('"', env!("CARGO_PKG_VERSION"), '"')),
        ("license", concat!('"', env!("CARGO_PKG_LICENSE"), '"')),
        ("edition", "\"2024\""),
        ("publish", "false"),
    ];
    inherited.iter().fold(manifest.replace("[lints]\nworkspace = true\n\n", ""), |manifest, (key, value)| {
        manifest.replace(&format!("{key}.workspace = true"), &format!("{key} = {value}"))
    })
}
