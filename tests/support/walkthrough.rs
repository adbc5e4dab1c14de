//! Follows a page of the manual to the letter.
//!
//! A fenced block with a title is a file to write. A `console` block has commands, each followed by what it prints,
//! in which `…` stands for anything.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// `equip` gives each command's shell `weir`, and whatever else the page needs.
pub fn follow(page: &str, equip: impl Fn(&mut Command)) {
    let home = tempfile::tempdir().unwrap();
    let (mut folder, mut commands) = (home.path().to_owned(), 0);
    for block in page.split("\n```").skip(1).step_by(2) {
        let (kind, text) = block.split_once('\n').unwrap();
        if let Some((_, title)) = kind.split_once(" title=") {
            fs::write(folder.join(title.trim_matches('"')), format!("{text}\n")).unwrap();
            continue;
        }
        assert_eq!(kind, "console", "this block would go untested:\n{text}");
        for step in format!("\n{text}").split("\n$ ").skip(1) {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            let printed = run(line, &mut folder, &home.path().join("state"), &equip);
            let pattern = expected.split('…').map(fancy_regex::escape).collect::<Vec<_>>().join(".*");
            let is_as_said = fancy_regex::Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(printed.trim_end());
            assert!(is_as_said.unwrap(), "$ {line}\n{printed}\nThe page says:\n{expected}");
            commands += 1;
        }
    }
    assert!(commands > 0);
    assert_eq!(commands, page.matches("\n$ ").count());
}

/// Returns all that a terminal would show. Only a command that ends by printing an error may fail.
fn run(line: &str, folder: &mut PathBuf, state: &Path, equip: &impl Fn(&mut Command)) -> String {
    if let Some(below) = line.strip_prefix("cd ") {
        folder.push(below);
        return String::new();
    }
    let mut shell = Command::new("sh");
    equip(&mut shell);
    shell.current_dir(&folder).args(["-c", &format!("exec 2>&1; {line}")]).env("XDG_STATE_HOME", state);
    let output = shell.env("HADOOP_CONF_DIR", &folder).env_remove("WEIR_LOG").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.success(), !printed.contains("\nerror: "), "$ {line}\n{printed}");
    printed
}
