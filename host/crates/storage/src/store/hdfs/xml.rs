//! Reads `core-site.xml` and similar files by the rules of Hadoop's `Configuration`.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use roxmltree::{Document, Node, ParsingOptions};

const XINCLUDE: &str = "http://www.w3.org/2001/XInclude";
/// Hadoop's own limit.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_ENTITIES: usize = 64;
const RENAMED: [(&str, &str); 3] = [
    ("fs.default.name", "fs.defaultFS"),
    ("dfs.block.size", "dfs.blocksize"),
    ("dfs.umaskmode", "fs.permissions.umask-mode"),
];

#[derive(Default)]
pub struct Properties {
    values: BTreeMap<String, String>,
    /// The keys that are marked final, which later definitions cannot change.
    finals: BTreeSet<String>,
}

impl Properties {
    pub fn read(&mut self, file: &Path) -> Result<()> {
        self.read_at_depth(file, 0)
    }

    /// Returns the values with `${…}` substituted. As in Hadoop, a reference that cannot be resolved stays as it is.
    pub fn expand(self, system: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let look_up = |name: &str| match name.strip_prefix("env.") {
            Some(variable) => environment(variable),
            None => system.get(name).or(self.values.get(name)).cloned(),
        };
        self.values.iter().map(|(key, value)| (key.clone(), substitute(value, look_up).trim().to_owned())).collect()
    }

    fn read_at_depth(&mut self, file: &Path, depth: usize) -> Result<()> {
        let mut read = || {
            let text = text_of(file)?;
            let entities = [const { OnceCell::new() }; MAX_ENTITIES];
            let resolve = |_: Option<&str>, uri: &str| {
                let path = beside(file, uri).map_err(|error| error.to_string())?;
                let text = text_of(&path).map_err(|error| format!("{}: {error}", path.display()))?;
                let free = entities.iter().find(|slot| slot.get().is_none()).ok_or("too many entities")?;
                Ok(Some(String::as_str(free.get_or_init(|| text))))
            };
            let options = ParsingOptions { allow_dtd: true, entity_resolver: Some(&resolve), ..Default::default() };
            self.take_children(Document::parse_with_options(&text, options)?.root(), file, depth)
        };
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    fn take_children(&mut self, parent: Node, file: &Path, depth: usize) -> Result<()> {
        for node in parent.children() {
            if node.has_tag_name("property") {
                self.take_property(node);
            } else if node.has_tag_name((XINCLUDE, "include")) {
                self.include(node, file, depth)?;
            } else if node.has_tag_name("configuration") {
                self.take_children(node, file, depth)?;
            }
        }
        Ok(())
    }

    fn take_property(&mut self, property: Node) {
        let field = |tag| {
            let Some(element) = property.children().find(|child| child.has_tag_name(tag)) else {
                return property.attribute(tag).map(str::to_owned);
            };
            // An XML comment splits the text into several nodes.
            Some(element.children().filter(Node::is_text).filter_map(|part| part.text()).collect())
        };
        let Some(name) = field("name") else { return };
        let name = RENAMED.iter().find(|(old, _)| *old == name.trim()).map_or(name.trim(), |(_, new)| new);
        if let Some(value) = field("value").filter(|value| !value.is_empty() && !self.finals.contains(name)) {
            self.values.insert(name.to_owned(), value);
        }
        if field("final").is_some_and(|text| text.trim() == "true") {
            self.finals.insert(name.to_owned());
        }
    }

    fn include(&mut self, include: Node, file: &Path, depth: usize) -> Result<()> {
        if depth >= MAX_INCLUDE_DEPTH {
            bail!("files include each other without end\n  help: remove one of the xi:include elements");
        }
        let included = beside(file, include.attribute("href").context("an xi:include has no href")?);
        match include.children().find(|child| child.has_tag_name((XINCLUDE, "fallback"))) {
            Some(fallback) if !included.as_ref().is_ok_and(|path| path.exists()) => {
                self.take_children(fallback, file, depth)
            }
            _ => self.read_at_depth(&included?, depth + 1),
        }
    }
}

fn text_of(file: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(file)?).0.into_owned())
}

fn beside(file: &Path, reference: &str) -> Result<PathBuf> {
    let path = reference.strip_prefix("file://").or(reference.strip_prefix("file:")).unwrap_or(reference);
    if path.contains("://") {
        bail!("it refers to {reference}, which is not a local file\n  help: put a copy beside it");
    }
    Ok(file.parent().unwrap_or(file).join(path))
}

/// Resolves `NAME`, `NAME-default` or `NAME:-default`. The default applies if the variable is unset, and with `:-` also
/// if it is empty.
fn environment(reference: &str) -> Option<String> {
    let Some((name, default)) = reference.split_once('-') else { return env::var(reference).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    value.or(Some(default.to_owned()))
}

fn substitute(value: &str, look_up: impl Fn(&str) -> Option<String>) -> String {
    let mut text = value.to_owned();
    for _ in 0..MAX_SUBSTITUTIONS {
        // Resolve the innermost reference first, since a name may contain other references.
        let mut references = text.match_indices("${").filter_map(|(start, _)| {
            let end = start + 2 + text[start + 2..].find(['}', '$', ' '])?;
            text[end..].starts_with('}').then_some((start, end))
        });
        let Some((start, end)) = references.next().filter(|_| text.len() < MAX_VALUE_BYTES) else { break };
        let Some(found) = look_up(&text[start + 2..end]) else { break };
        if found.contains(&text[start..=end]) {
            return value.to_owned();
        }
        text.replace_range(start..=end, &found);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the first file, and returns `key=value` lines.
    fn read(files: &[(&str, &str)]) -> Result<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text.replace("XI", &format!("xmlns:xi='{XINCLUDE}'"))).unwrap();
        }
        let mut properties = Properties::default();
        properties.read(&folder.path().join(files[0].0))?;
        let values = properties.expand(&[("site".to_owned(), "east".to_owned())].into());
        Ok(values.iter().map(|(key, value)| format!("{key}={value}")).collect())
    }

    #[test]
    fn references_are_resolved_from_system_properties_then_other_keys_and_from_the_environment() {
        let site = "<configuration>
            <property name='a' value='${host.${site}}:${env.WEIR_UNSET:-8020}'/>
            <property><name> host.east </name><value>n<!-- x -->n</value></property>
            <property name='loop' value='${loop}'/> <property name='site' value='west'/>
            <property name='unknown' value='${nothing}/${site}'/></configuration>";
        let expected = ["a=nn:8020", "host.east=nn", "loop=${loop}", "site=west", "unknown=${nothing}/${site}"];
        assert_eq!(read(&[("site.xml", site)]).unwrap(), expected);
    }

    #[test]
    fn included_files_count_in_their_place_and_change_nothing_that_is_final() {
        let site = "<!DOCTYPE configuration [<!ENTITY more SYSTEM 'entity.xml'>]><configuration XI>
            <property><name>fs.default.name</name><value>kept</value><final>true</final></property>
            <property name='b' value='early'/> <xi:include href='part.xml'/> &more;
            <xi:include href='absent.xml'><xi:fallback><property name='d' value='fallback'/></xi:fallback></xi:include>
            </configuration>";
        let part = "<configuration><property name='fs.defaultFS' value='lost'/><property name='b' value='late'/>
            </configuration>";
        let values = read(&[("site.xml", site), ("part.xml", part), ("entity.xml", "<property name='c' value='e'/>")]);
        assert_eq!(values.unwrap(), ["b=late", "c=e", "d=fallback", "fs.defaultFS=kept"]);
    }

    #[test]
    fn a_missing_or_endless_include_is_named() {
        for (href, cause) in [("absent.xml", "absent.xml: No such file"), ("site.xml", "without end")] {
            let site = format!("<configuration XI><xi:include href='{href}'/></configuration>");
            let error = format!("{:#}", read(&[("site.xml", &site)]).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
