//! Flume's guests, which share one module, as the chain runs them.

use std::sync::LazyLock;

use super::event_time::built_in;
use super::*;
use crate::sandbox::{BuiltIn, Sandbox};

/// The chain keeps the compiled module for the other tests.
static SHARED: LazyLock<(Sandbox, Chain)> = LazyLock::new(|| {
    let sandbox = sandbox();
    let chain = built_in(&sandbox, "type = host");
    (sandbox, chain)
});

#[test]
fn each_class_loads_as_the_guest_of_its_name() {
    let required = "searchPattern = a\nregex = a\nserializers = s\nserializers.s.name = a";
    let classes: Vec<_> = BuiltIn::ALL.iter().filter_map(|guest| Some((guest.name, guest.flume_class?))).collect();
    assert_eq!(classes.len(), 8);
    for (name, class) in classes {
        let described = built_in(&SHARED.0, &format!("type = {class}\n{required}")).describe().remove(0);
        assert_eq!((&*described.module, &*described.settings["type"], described.stateless), (name, name, true));
    }
}

#[test]
fn a_swap_between_two_of_them_changes_the_guest_although_the_digest_stays() {
    let chain = built_in(&SHARED.0, "type = static\nregex = b");
    assert_eq!(events(&pass(&chain, batch(&["a", "b"]))), ["a key=value", "b key=value"]);
    assert!(chain.swap("r1.i1", "regex_filter", None).unwrap().live);
    assert_eq!(events(&pass(&chain, batch(&["a", "b"]))), ["b"]);
}

#[test]
fn events_of_16_mib_are_edited_in_the_default_memory() {
    for pattern in ["id=(.)$", "(?<=id=)(.)"] {
        let keys =
            format!("type = search_replace\nsearchPattern = {pattern}\nreplaceString = id=<$1>\nwasm.timeout = 5m");
        let chain = built_in(&SHARED.0, &keys);
        let line = "x".repeat((16 << 20) - 4) + "id=7";
        let passed = pass(&chain, batch(&[line]));
        assert_eq!(passed.dead_letters.first().map(|letter| &letter.reason), None);
        assert!(passed.batches[0].bodies().get(0).ends_with(b"id=<7>"));
    }
}

#[test]
fn the_chain_knows_when_time_escapes_would_follow_the_agents_clock() {
    let stamp = |keys: &str| built_in(&SHARED.0, keys).arrival_stamp();
    assert_eq!(stamp("type = timestamp").as_deref(), Some("r1.i1"));
    for keys in ["type = timestamp\npreserveExisting = TRUE", "type = timestamp\nheaderName = seen", "type = host"] {
        assert_eq!(stamp(keys), None);
    }
}
