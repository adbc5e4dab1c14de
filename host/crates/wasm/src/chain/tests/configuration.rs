//! An interceptor's keys, and the errors for wrong keys.

use weir_core::config::{Agent, Problems, Request, Zone};

use super::*;
use crate::chain::declare_keys;

fn problems_with_type(kind: &str) -> String {
    let (chain, problems) = configure(&format!("interceptors = i1\ninterceptors.i1.type = {kind}"));
    assert!(chain.is_none());
    problems
}

#[test]
fn a_guest_gets_every_key_but_the_hosts() {
    let configure = "(call $count <<settings>> (i64.extend_i32_u (local.get $count)))
        (call $count (call $get (local.get $settings)) (i64.load32_u offset=12 (local.get $settings)))";
    let guest = TestGuest { configure: configure.into(), is_stateful: true, ..TestGuest::default() };
    let (chain, problems) = configure_modules(&[(guest.component(), "a.b = four\nwasm.timout = 1s\nwasm.workers = 2")]);
    let chain = chain.unwrap();
    assert_eq!((counter(&chain, "settings"), counter(&chain, "a.b"), chain.parallelism()), (1, 4, 1));
    assert_has(&problems, "did you mean a1.sources.r1.interceptors.i1.wasm.timeout?");
    assert_has(&problems, "wasm.workers: the guest keeps state");
    let description = &chain.describe()[0];
    assert_eq!((&*description.name, description.stateless, &*description.settings["a.b"]), ("r1.i1", false, "four"));
}

#[test]
fn a_guests_refusal_is_reported_at_the_key_that_it_names() {
    for (said, expected) in [
        (
            "size: too big\nhelp: write 3",
            "agent.conf:4: a1.sources.r1.interceptors.i1.size: too big\n  help: write 3\n",
        ),
        ("mode: is required", "agent.conf:2: a1.sources.r1.interceptors.i1.mode: is required\n"),
        ("no good: \u{1b}[2J", "agent.conf:2: a1.sources.r1.interceptors.i1.type: no good: \\u{1b}[2J\n"),
        ("", "gives no reason"),
    ] {
        let configure = format!("(call $choose (i32.const 0) (i32.const 1) <<{said}>>)");
        assert_has(&refusal(TestGuest { configure, ..TestGuest::default() }.component(), "a = 1\nsize = 9"), expected);
    }
}

#[test]
fn a_module_that_is_no_guest_is_refused_at_load_with_the_reason() {
    let whole = TestGuest::default().component();
    let exporting = |functions: &str| {
        let text = format!(
            r#"(component (core module $m (func (export "f"))) (core instance $i (instantiate $m))
                 (func $f (canon lift (core func $i "f"))) (instance $guest {functions})
                 (export "weir:interceptor/events@1.0.0" (instance $guest)))"#
        );
        wat::parse_str(text).unwrap()
    };
    let all = ["configure", "intercept", "close"].map(|name| format!(r#"(export "{name}" (func $f))"#));
    for (module, expected) in [
        (b"PK\x03\x04".to_vec(), "is not WebAssembly"),
        (Vec::new(), "is not WebAssembly"),
        (whole[..whole.len() / 2].to_vec(), "the module is not valid"),
        (wat::parse_str("(component)").unwrap(), "exports neither"),
        (wat::parse_str("(module)").unwrap(), "exports neither"),
        (exporting(&all[0]), "it has no function intercept"),
        (exporting(&all.concat()), "does not follow the contract: configure: "),
    ] {
        assert_has(&refusal(module, ""), expected);
    }
}

#[test]
fn a_module_must_match_its_pin_and_its_limit() {
    let folder = tempfile::tempdir().unwrap();
    let module = TestGuest::default().component();
    let digest = chain(&TestGuest::default(), "").describe().remove(0).digest;
    let keys = format!("wasm.sha256 = {}\nwasm.maxModuleSize = {}", digest.to_uppercase(), module.len());
    chain(&TestGuest::default(), &keys);
    for (keys, expected) in [
        (format!("wasm.sha256 = {}", "0".repeat(64)), &*format!("has another digest: {digest}")),
        ("wasm.sha256 = abc".to_owned(), "is not a digest"),
        (
            format!("wasm.maxModuleSize = {}", module.len() - 1),
            "raise a1.sources.r1.interceptors.i1.wasm.maxModuleSize",
        ),
        (format!("wasm.data.x = {}", folder.path().display()), "not a regular file"),
        ("wasm.workers = 100000".to_owned(), "write at most 256"),
    ] {
        assert_has(&refusal(module.clone(), &keys), expected);
    }
}

#[test]
fn a_type_that_cannot_run_gets_a_way_out() {
    let java = problems_with_type("com.example.Etl$Builder");
    assert_has(&java, "is a Java class");
    assert_has(&java, "  a1.sources.r1.interceptors.i1.type = filter\n");
    assert_has(&problems_with_type("org.apache.flume.interceptor.HostInterceptor"), "HostInterceptor$Builder\n");
    assert_has(&problems_with_type("regex-filter"), "did you mean regex_filter?");
    assert_has(&problems_with_type("eventtime"), "did you mean event-time?");
    assert_has(&problems_with_type("https://example.org/a.wasm"), "https");
    assert_has(&problems_with_type("missing.wasm"), "No such file");
}

#[test]
fn every_broken_interceptor_is_reported() {
    let (chain, problems) = configure("interceptors = i1 i2\ninterceptors.i2.type = nothing");
    assert!(chain.is_none());
    assert_has(&problems, "i1.type: this key is required");
    assert_has(&problems, "i2.type: \"nothing\" is neither");
    assert!(configure("interceptors = i1, i2").0.is_none());
}

#[test]
fn the_pages_on_the_sandbox_and_on_swapping_have_every_key_of_the_hosts() {
    let pages = concat!(
        include_str!("../../../../../../docs/reference/sandbox.md"),
        include_str!("../../../../../../docs/reference/swaps.md")
    );
    let mut keys = Section::of_text("a1.sources.r1.interceptors.i1", "");
    declare_keys(&mut keys);
    for key in keys.declared().iter().filter(|key| key.name.starts_with("wasm.")) {
        assert_has(pages, &format!("`{}`", key.name));
    }
}

#[test]
fn a_path_starts_at_the_folder_of_the_file_that_names_it() {
    let (flumes, ours) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let files = vec![flumes.path().join("agent.conf"), ours.path().join("weir.conf")];
    let i1 = "a1.sources.r1.interceptors.i1";
    let flume = format!("a1.sources = r1\na1.sources.r1.interceptors = i1\n{i1}.type = a.B\n{i1}.wasm.data.x = x.csv");
    std::fs::write(&files[0], flume).unwrap();
    std::fs::write(flumes.path().join("x.csv"), "").unwrap();
    std::fs::write(&files[1], format!("{i1}.type = guest.wasm")).unwrap();
    std::fs::write(ours.path().join("guest.wasm"), TestGuest::default().component()).unwrap();

    let request = Request {
        files,
        agent: None,
        system: Default::default(),
        max_file_bytes: 1 << 20,
        conf_folder: None,
        runs_commands: false,
    };
    let mut agent = Agent::read(&request, Zone::UTC, &mut Problems::default()).unwrap();
    let chain = Chain::configure(&mut agent.sources[0], &loader(), &[]).unwrap();
    assert_eq!(chain.describe()[0].module, ours.path().join("guest.wasm").display().to_string());
}
