//! Faults of state: ledgers, tables and channels that are lost, outdated, copied, renamed or unreachable.

use super::inputs::Kind;
use super::{Fault, Subject};
use crate::support::files_below;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::log::Rotation;
use crate::support::process::Process;
use crate::support::store::Store;

pub const FAULTS: &[Fault] = &[
    ("a ledger is put back from an older copy", restore_ledger),
    ("a ledger is lost", |subject| lose(subject, "")),
    ("a ledger's head is cleaned up", |subject| lose(subject, "/head")),
    ("the table is not there at a start", hide_table),
    ("the table is renamed", rename_table),
    ("a partition is moved away", move_partition),
];

/// The faults for a job whose source keeps its state on the agent's host.
pub const LOCAL_FAULTS: &[Fault] = &[
    ("the channel's type changes", change_channel),
    ("the ledger is cloned with its host", clone_host),
    ("the log is rotated", |subject| {
        let log = subject.job.log("a.log");
        let is_log = log.path.exists();
        is_log.then(|| log.rotate(Rotation::Rename)).is_some()
    }),
];

/// Picks one of the job's ledgers. The job's agents must have exited.
fn any_ledger(subject: &mut Subject) -> (Store, String) {
    let table = &subject.job.table;
    if subject.input.as_topic().is_some() {
        let (home, _) =
            table.store.list(&table.path("_weir")).into_iter().find(|it| it.0.starts_with("kafka-")).unwrap();
        return (table.store, table.path(&format!("_weir/{home}/ledger")));
    }
    let files = files_below(&subject.job.path(""));
    let heads = files.iter().filter_map(|file| file.to_str()?.split_once("/ledger/head/"));
    let (home, _) = subject.random.choice(Vec::from_iter(heads)).unwrap();
    (Store::Local, format!("{home}/ledger"))
}

fn restore_ledger(subject: &mut Subject) -> bool {
    subject.catch_up();
    subject.end_agents();
    let (store, ledger) = any_ledger(subject);
    let older = subject.job.path("older").display().to_string();
    let up = subject.servers.kept_up();
    store.copy(&ledger, &older);
    drop(up);
    subject.start_agents();
    subject.catch_up();
    subject.end_agents();
    let up = subject.servers.kept_up();
    store.remove(&ledger);
    store.rename(&older, &ledger);
    drop(up);
    subject.start_agents();
    true
}

fn lose(subject: &mut Subject, part: &str) -> bool {
    subject.catch_up();
    subject.end_agents();
    let (store, ledger) = any_ledger(subject);
    store.remove(&format!("{ledger}{part}"));
    subject.start_agents();
    true
}

fn hide_table(subject: &mut Subject) -> bool {
    subject.catch_up();
    subject.end_agents();
    let (table, away) = (subject.job.table.clone(), format!("{}-away", subject.job.table.root));
    let up = subject.servers.kept_up();
    table.store.rename(&table.root, &away);
    Process::spawn(&mut subject.command()).quietly().wait().expect_code(1);
    table.store.rename(&away, &table.root);
    drop(up);
    subject.start_agents();
    true
}

fn rename_table(subject: &mut Subject) -> bool {
    subject.end_agents();
    let root = subject.job.path(&format!("table-{}", subject.random.u32(..))).display().to_string();
    let up = subject.servers.kept_up();
    subject.job.table.store.rename(&subject.job.table.root, &root);
    drop(up);
    subject.job.table.root = root;
    subject.job.partition_by("dt=%{eventDate}/");
    subject.start_agents();
    true
}

/// Moves a partition away. Its files are put back afterwards, so that the whole table can be checked.
fn move_partition(subject: &mut Subject) -> bool {
    subject.catch_up();
    let (table, archive) = (subject.job.table.clone(), subject.job.path("archive").display().to_string());
    let partition = table.path("dt=2020-07-21");
    let up = subject.servers.kept_up();
    if !table.store.list(&table.root).iter().any(|(name, _)| partition.ends_with(name)) {
        return false;
    }
    table.store.rename(&partition, &archive);
    drop(up);
    subject.catch_up();
    let _up = subject.servers.kept_up();
    table.store.make_folder(&partition);
    for (name, _) in table.store.list(&archive) {
        table.store.rename(&format!("{archive}/{name}"), &format!("{partition}/{name}"));
    }
    table.store.remove(&archive);
    true
}

fn change_channel(subject: &mut Subject) -> bool {
    subject.end_agents();
    let (data, config) = (subject.job.path("data"), &mut subject.job.config);
    let was_memory = config.get("channels.c1.type") == Some("memory");
    config.set("channels.c1.type", if was_memory { "file" } else { "memory" }).remove("channels.c1.dataDirs");
    was_memory.then(|| config.set("channels.c1.dataDirs", data.display()));
    subject.start_agents();
    true
}

/// Clones the agent's state to a second host, which delivers its own log into the same table.
fn clone_host(subject: &mut Subject) -> bool {
    let home = |job: &Job| format!("{}.weir", job.position_file().display());
    if !matches!(subject.input.kind, Kind::Log) {
        return false;
    }
    subject.end_agents();
    let mut clone = Job::unchanged(subject.job.table.store);
    clone.table = subject.job.table.clone();
    clone.partition_by("dt=%{eventDate}/");
    Store::Local.copy(&home(&subject.job), &home(&clone));
    let text = numbered(subject.input.take_numbers(100));
    clone.log("b.log").append(&text);
    subject.input.read_log(&text);
    subject.start_agents();
    let _up = subject.servers.kept_up();
    clone.run(&["run", "--drain", "--give-up-after", "3m"]).expect_code(0);
    true
}
