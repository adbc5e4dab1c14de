//! Completions and man pages.

use std::fs;
use std::process::Command;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::store::Store;

fn printed(job: &Job, args: &[&str]) -> String {
    Process::spawn(job.weir().args(args)).wait().expect_code(0).stdout
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let job = Job::plain(Store::Local);
    fs::write(job.path("weir.bash"), printed(&job, &["completions", "bash"])).unwrap();
    let press_tab = r#"source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                       _weir weir "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in
        [("weir sw", "swap"), ("weir run --dr", "--drain"), ("weir dead-letters replay --ref", "--refused-by")]
    {
        let mut bash = Command::new("bash");
        bash.args(["-c", press_tab]).arg(job.path("weir.bash")).args(typed.split(' '));
        assert_eq!(Process::spawn(&mut bash).wait().expect_code(0).stdout.trim(), offered);
    }
}

#[test]
fn each_command_in_the_help_has_a_man_page_that_the_first_names() {
    let job = Job::plain(Store::Local);
    printed(&job, &["man", "pages"]);
    let page = |name: &str| fs::read_to_string(job.path(&format!("pages/{name}.1"))).unwrap().replace("\\-", "-");
    let help = printed(&job, &["--help"]);
    let listed = help.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
    assert!(names.contains(&"run"), "{help}");
    for name in names {
        assert_mentions(&page("weir"), &[&format!("weir-{name}(1)")]);
        assert_mentions(&page(&format!("weir-{name}")), &[".SH SYNOPSIS"]);
    }
    assert_mentions(&page("weir-dead-letters-replay"), &["--refused-by"]);
}
