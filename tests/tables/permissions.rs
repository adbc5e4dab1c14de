//! Who can read a table's files and its `_weir` folder. On HDFS, the agent belongs to none of the groups in these
//! tests.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::Value;

use crate::support::assert_mentions;
use crate::support::hdfs::Hdfs;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::{joined, numbered, with_time};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::table::partition_of;

on_each_store!(
    files_get_what_their_partition_gives_and_no_copy_under_weir_is_open_to_others,
    compact_keeps_a_restricted_file_apart_and_restricted,
    a_file_for_a_partition_that_was_closed_to_the_agent_gets_its_permissions_in_the_end,
);

const PAYROLL: &str = "dt=2020-07-21";
const TIMES: [&str; 2] = ["1595312507640", "1595212507640"];

fn set_mode(store: Store, path: &str, mode: u32) {
    match store {
        Store::Local => fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap(),
        Store::Hdfs(hdfs) => _ = hdfs.call("PUT", path, &format!("SETPERMISSION&permission={mode:o}")).unwrap(),
    }
}

/// Creates a folder that the agent owns, with the group `id`, and a default ACL for that group and for the user `id`.
fn make_shared_folder(store: Store, path: &str, id: u32) {
    let Store::Hdfs(hdfs) = store else {
        fs::create_dir_all(path).unwrap();
        // Only root may choose any group. For other users, the ACL alone sets the folder apart.
        chown(path, None, Some(id)).ok();
        set_mode(store, path, 0o2750);
        let entries = [(1_u16, 7_u16, u32::MAX), (2, 7, id), (4, 5, u32::MAX), (16, 7, u32::MAX), (32, 0, u32::MAX)];
        let entries = entries
            .map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
        let acl = [vec![2, 0, 0, 0], entries.concat()].concat();
        return setxattr(path, "system.posix_acl_default", &acl, XattrFlags::empty()).unwrap();
    };
    hdfs.make_folder(path, 0o750);
    hdfs.call("PUT", path, &format!("SETOWNER&owner=weir&group=g{id}")).unwrap();
    let acl = format!("user::rwx,user:weir:rwx,user:u{id}:rwx,group::r-x,other::---");
    let default = Vec::from_iter(acl.split(',').map(|entry| format!("default:{entry}"))).join(",");
    hdfs.call("PUT", path, &format!("SETACL&aclspec={acl},{default}")).unwrap();
}

/// A path's group, mode, access ACL and default ACL.
fn rights(store: Store, path: &str) -> String {
    let Store::Hdfs(hdfs) = store else {
        let acl = |name| {
            let mut bytes = [0; 256];
            getxattr(path, name, &mut bytes[..]).map(|length| bytes[..length].to_vec())
        };
        let (found, acls) =
            (fs::metadata(path).unwrap(), ["system.posix_acl_access", "system.posix_acl_default"].map(acl));
        return format!("{} {:o} {acls:?}", found.gid(), found.mode());
    };
    let status: Value = serde_json::from_slice(&hdfs.call("GET", path, "GETACLSTATUS").unwrap()).unwrap();
    ["group", "permission", "entries"].map(|key| status["AclStatus"][key].to_string()).join(" ")
}

/// Creates a hidden file and a hidden folder in each folder, with Hadoop's shell or the standard library, to show what
/// permissions a new entry inherits there.
fn make_samples(store: Store, folders: &[String]) {
    for (command, name) in [("-touchz", "_file"), ("-mkdir", "_folder")] {
        let paths = Vec::from_iter(folders.iter().map(|folder| format!("{folder}/{name}")));
        match store {
            Store::Hdfs(hdfs) => {
                _ = hdfs.dfs(&Vec::from_iter([command].into_iter().chain(paths.iter().map(String::as_str))))
            }
            Store::Local if name == "_file" => paths.iter().for_each(|path| fs::write(path, "").unwrap()),
            Store::Local => paths.iter().for_each(|path| fs::create_dir(path).unwrap()),
        }
    }
}

fn two_days(numbers: std::ops::Range<u64>) -> Vec<u8> {
    joined(numbers.map(|number| with_time(number, TIMES[number as usize % 2])))
}

fn files_get_what_their_partition_gives_and_no_copy_under_weir_is_open_to_others(store: Store) {
    let mut job = Job::unchanged(store);
    job.partition_by("dt=%{eventDate}/hr=00/min=00");
    job.config.sink("fileType", "DataStream");
    let (table, folders) = (&job.table, [job.table.root.clone(), job.table.path(PAYROLL)]);
    make_shared_folder(store, &folders[0], 4001);
    make_shared_folder(store, &folders[1], 4002);
    make_samples(store, &folders);
    let expected = folders.map(|folder| ["_file", "_folder"].map(|name| rights(store, &format!("{folder}/{name}"))));
    assert_ne!(expected[0], expected[1]);
    let assert_inherited = |count: usize| {
        assert_eq!(table.events().len(), count);
        for file in table.published() {
            let [of_a_file, of_a_folder] = &expected[usize::from(file.starts_with(PAYROLL))];
            assert_eq!(&rights(store, &table.path(&file)), of_a_file, "{file}");
            for folder in [partition_of(&file), partition_of(partition_of(&file))] {
                assert_eq!(&rights(store, &table.path(folder)), of_a_folder, "{folder}");
            }
        }
    };

    job.log("a.log").append(two_days(0..10));
    job.drain();
    assert_inherited(10);

    // The agent dies with uncommitted bytes in its open files, so on HDFS its successor copies those files.
    let mut agent = job.spawn_failing("checkpoint-after-sync=1*off->return");
    job.log("a.log").append(two_days(10..20));
    job.wait_for_events(&mut agent, 20);
    job.log("a.log").append(two_days(20..30));
    assert!(agent.wait().was_aborted());
    table.assert_no_events_are_exposed();
    job.drain();
    assert_inherited(30);

    let killed = Process::spawn(job.command(&["compact"]).env("FAILPOINTS", "rewrite-after-leaving=return")).wait();
    assert!(killed.was_aborted());
    table.assert_no_events_are_exposed();
    job.run(&["compact"]).expect_code(0);
    table.assert_no_events_are_exposed();
    assert_eq!(table.published().len(), 2);
    assert_inherited(30);
    assert_eq!(store.list(&table.path(PAYROLL)).len(), 3, "something is left beside the samples and the hour");
}

fn compact_keeps_a_restricted_file_apart_and_restricted(store: Store) {
    let mut job = Job::plain(store);
    job.config.sink("rollCount", 1);
    make_shared_folder(store, &job.table.root, 4001);
    job.log("a.log").append(joined(["open 1", "secret 1", "open 2", "secret 2"]));
    job.drain();
    let files = Vec::from_iter(job.table.published().iter().map(|file| job.table.path(file)));
    [1, 3].into_iter().for_each(|secret| set_mode(store, &files[secret], 0o600));
    let expected = [("open 1\nopen 2\n", rights(store, &files[0])), ("secret 1\nsecret 2\n", rights(store, &files[1]))];

    job.run(&["compact"]).expect_code(0);
    let describe =
        |file: &String| (String::from_utf8(job.table.bytes(file)).unwrap(), rights(store, &job.table.path(file)));
    let mut merged = Vec::from_iter(job.table.published().iter().map(describe));
    merged.sort();
    assert_eq!(merged, expected.map(|(text, rights)| (text.to_owned(), rights)));
}

fn a_file_for_a_partition_that_was_closed_to_the_agent_gets_its_permissions_in_the_end(store: Store) {
    let job = Job::unchanged(store);
    let folder = job.table.path(PAYROLL);
    make_shared_folder(store, &job.table.root, 4001);
    store.forbid(&folder);
    if let Store::Hdfs(hdfs) = store {
        hdfs.call("PUT", &folder, "SETOWNER&group=g4002").unwrap();
    }
    job.log("a.log").append(two_days(0..10));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 10);
    agent.kill();

    store.allow(&folder);
    make_shared_folder(store, &folder, 4002);
    make_samples(store, std::slice::from_ref(&folder));
    job.drain();
    let [_, file] = &job.table.published()[..] else { panic!("there are not two files") };
    assert_eq!(rights(store, &job.table.path(file)), rights(store, &format!("{folder}/_file")));
    assert_eq!(job.table.events().len(), 10);
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn other_users_can_verify_and_compact_and_are_told_whose_rewrite_they_cannot_finish() {
    let (hdfs, mut job) = (Hdfs::shared(), Job::unchanged(Store::hdfs()));
    job.config.sink("rollCount", 20);
    make_shared_folder(Store::Hdfs(hdfs), &job.table.root, 4001);
    job.log("a.log").append(numbered(0..100));
    job.drain();
    let as_other = |args: &[&str], failpoints| {
        Process::spawn(job.command(args).env("HADOOP_USER_NAME", "u4001").env("FAILPOINTS", failpoints)).wait()
    };

    assert!(as_other(&["compact"], "rewrite-before-out=2*off->return").was_aborted());
    assert_mentions(&job.run(&["compact"]).expect_code(1).log, &["the user who began that rewrite"]);
    as_other(&["compact"], "").expect_code(0);
    as_other(&["verify"], "").expect_code(0);
    assert_mentions(&job.run(&["originals", "delete", "--all"]).expect_code(1).log, &["the user who began"]);
    as_other(&["originals", "delete", "--all"], "").expect_code(0);
    job.table.assert_exactly_once(0..100);
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn in_a_table_with_no_partitions_impala_reads_only_the_published_files() {
    let topic = Kafka::shared().topic(1);
    let mut job = Job::reading(&topic, Store::Local);
    job.config.sink("path", &job.table.root).sink("rollCount", 70).guest("onError", "reject");
    let assert_hidden = || assert_eq!(job.table.seen_by_impala(), job.table.published());
    topic.add(500);
    let mut agent = job.join();
    topic.wait_until_read(&mut agent);
    agent.kill();
    assert_hidden();

    for step in ["rewrite-before-head", "book-before-page"] {
        let mut compact = job.command(&["compact"]);
        assert!(Process::spawn(compact.env("FAILPOINTS", format!("{step}=return"))).wait().was_aborted());
        assert_hidden();
    }
    job.run(&["compact"]).expect_code(0);
    job.drain();
    assert_hidden();
    assert_ne!(job.run(&["dead-letters", "list"]).expect_code(0).stdout, "");

    // Recreate the names and modes of release 0.1.0.
    for folder in ["accounts", "rewrites/done", "rewrites/head"].map(|name| job.table.path(&format!("_weir/{name}"))) {
        for (name, is_folder) in job.table.store.list(&folder) {
            let shown = format!("{folder}/{}", &name[1..]);
            fs::rename(format!("{folder}/{name}"), &shown).unwrap();
            if is_folder {
                set_mode(Store::Local, &format!("{shown}/old"), 0o755);
            }
        }
    }
    assert_ne!(job.table.seen_by_impala(), job.table.published());
    job.verify();
    job.drain();
    assert_hidden();
    job.table.assert_no_events_are_exposed();
    job.verify();
    assert_mentions(&job.run(&["originals", "list"]).expect_code(0).stdout, &["compact"]);
}
