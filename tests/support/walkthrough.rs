//! Runs the examples on a page of the manual as a reader would: in order, in one shell, starting in an empty folder.
//!
//! | A fenced block marked | Is |
//! |---|---|
//! | `title="NAME"`, after its language | A file to write |
//! | `console` | Commands, each followed by what it prints, in which `…` stands for anything |
//! | `console root` | Commands that change the machine. They are not run, and the test must name each of them |
//!
//! Any other block fails the test, so no example goes untested unnoticed. A command must succeed unless the page shows
//! an error, and must print no warning that the page hides. While a job that was started with `&` runs, a read-only
//! command is repeated until it prints what the page shows.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use fancy_regex::Regex;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::wait::{deadline, wait_for};
use super::{binary, checkout};

/// The commands that change nothing, and so are safe to repeat.
const LOOKS: [&str; 8] =
    ["weir status", "weir top", "weir partitions", "weir dead-letters list", "curl ", "cat ", "grep ", "ls "];

/// A fenced code block of a page.
pub struct Block<'a> {
    /// The text after the opening fence, such as `console`.
    pub kind: &'a str,
    pub text: &'a str,
}

impl<'a> Block<'a> {
    pub fn title(&self) -> Option<&'a str> {
        self.kind.split_once(" title=").map(|(_, title)| title.trim_matches('"'))
    }

    /// Each command of a `console` block, with the output that the page shows for it.
    pub fn steps(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let text = self.text.strip_prefix("$ ").unwrap_or_else(|| panic!("no command starts:\n{}", self.text));
        text.split("\n$ ").map(|step| step.split_once('\n').unwrap_or((step, "")))
    }
}

pub fn blocks(page: &str) -> impl Iterator<Item = Block<'_>> {
    let fenced = page.split("\n```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap()).map(|(kind, text)| Block { kind, text })
}

/// Reads a page, given its path in the repository.
pub fn page(path: &str) -> String {
    fs::read_to_string(checkout(path)).unwrap()
}

pub struct Walkthrough {
    shell: Child,
    /// After each command, the shell sends one line with the exit status and the ids of the background jobs that still
    /// run.
    endings: Receiver<String>,
    home: TempDir,
    commands_run: usize,
}

struct Ending {
    printed: String,
    has_succeeded: bool,
    has_jobs: bool,
}

impl Walkthrough {
    pub fn new() -> Self {
        Self::with(|_| ())
    }

    /// Starts the shell. `equip` adds to the shell's environment whatever the page needs besides `weir`.
    pub fn with(equip: impl FnOnce(&mut Command)) -> Self {
        let home = tempfile::Builder::new().prefix("weir-guide-").tempdir().unwrap();
        let folder = home.path().join("work");
        fs::create_dir(&folder).unwrap();
        let programs = [binary().parent().unwrap().to_owned(), checkout("tests/manual/bin")];
        let path = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(programs.into_iter().chain(std::env::split_paths(&path))).unwrap();

        let mut shell = Command::new("bash");
        shell.current_dir(&folder).env("PATH", path).env("XDG_STATE_HOME", home.path().join("state"));
        shell.env("HADOOP_CONF_DIR", &folder).env("TZ", "UTC").env("no_proxy", "127.0.0.1").env_remove("WEIR_LOG");
        equip(&mut shell);
        let mut shell = shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // The shell exits when its input closes, even if the tests are killed. The trap then kills its background jobs.
        writeln!(shell.stdin.as_mut().unwrap(), "trap 'kill -KILL 0' EXIT").unwrap();

        let (sender, endings) = mpsc::channel();
        let lines = BufReader::new(shell.stdout.take().unwrap()).lines();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { shell, endings, home, commands_run: 0 }
    }

    /// Saves a file of another page, as a reader who is told to copy it would.
    pub fn copy_from(&mut self, page: &str, title: &str) -> &mut Self {
        self.save(title, blocks(page).find(|block| block.title() == Some(title)).unwrap().text);
        self
    }

    #[track_caller]
    pub fn follow(&mut self, page: &str) -> &mut Self {
        self.follow_except(page, &[])
    }

    /// Follows a page that has `console root` blocks. Their commands are not run, and must equal `root_commands`.
    #[track_caller]
    pub fn follow_except(&mut self, page: &str, root_commands: &[&str]) -> &mut Self {
        let (mut followed, mut left_out) = (0, Vec::new());
        for block in blocks(page) {
            match (block.title(), block.kind) {
                (Some(title), _) => self.save(title, block.text),
                (None, "console root") => left_out.extend(block.steps().map(|(command, _)| command)),
                (None, "console") => {
                    for (command, expected) in block.steps() {
                        self.step(command, expected);
                        followed += 1;
                    }
                }
                (None, _) => panic!("this block would go untested:\n{}", block.text),
            }
        }
        assert_eq!(left_out, root_commands, "the commands that need root");
        assert!(followed > 0);
        assert_eq!(followed + left_out.len(), page.matches("\n$ ").count(), "a command is outside a console block");
        self
    }

    fn save(&mut self, title: &str, text: &str) {
        let folder = PathBuf::from(self.run("pwd").printed.trim_end());
        fs::write(folder.join(title), format!("{text}\n")).unwrap();
    }

    #[track_caller]
    fn step(&mut self, command: &str, expected: &str) {
        let only_looks = LOOKS.iter().any(|start| command.starts_with(start));
        let start = Instant::now();
        let ending = wait_for(command, || {
            let ending = self.run(command);
            // Give up a little before `wait_for` does, so that the failure can show the command's output.
            let may_change = only_looks && ending.has_jobs && start.elapsed() < deadline() * 9 / 10;
            (ending.is_as_said(expected) || !may_change).then_some(ending)
        });
        let outcome = if ending.has_succeeded { "succeeded" } else { "failed" };
        assert!(
            ending.is_as_said(expected),
            "$ {command}\n{}\nIt {outcome}. The page says:\n{expected}",
            ending.printed
        );
    }

    #[track_caller]
    fn run(&mut self, command: &str) -> Ending {
        self.commands_run += 1;
        // Each command gets its own output file, because a background job keeps writing to its file.
        let output = self.home.path().join(format!("output-{}", self.commands_run));
        let script = format!("{{ {command}\n}} </dev/null >'{}' 2>&1\necho $? $(jobs -pr)", output.display());
        writeln!(self.shell.stdin.as_mut().unwrap(), "{script}").unwrap();
        // A command may be a whole build or a Spark query, on a machine that is running all the other tests too.
        let ending = self.endings.recv_timeout(deadline() * 5);
        let printed = String::from_utf8_lossy(&fs::read(output).unwrap_or_default()).into_owned();
        let ending = ending.unwrap_or_else(|error| panic!("$ {command}\n{printed}\nIt did not end: {error}"));
        let words = Vec::from_iter(ending.split(' '));
        Ending { printed, has_succeeded: words[0] == "0", has_jobs: words.len() > 1 }
    }
}

impl Drop for Walkthrough {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.shell), Signal::KILL);
        let _ = self.shell.wait();
        if thread::panicking() {
            self.home.disable_cleanup(true);
            println!("-- the page's files and logs are kept in {}", self.home.path().display());
        }
    }
}

impl Ending {
    fn is_as_said(&self, expected: &str) -> bool {
        let has_line = |text: &str, start| text.lines().any(|line| line.starts_with(start));
        let pattern = expected.split('…').map(fancy_regex::escape).collect::<Vec<_>>().join(".*");
        // `weir check` starts with an empty line, which a page leaves out.
        let printed = self.printed.trim_start_matches('\n').trim_end();
        Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(printed).unwrap()
            && self.has_succeeded != has_line(expected, "error: ")
            && has_line(printed, "warning: ") == has_line(expected, "warning: ")
    }
}
