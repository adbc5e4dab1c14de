//! Test guests, assembled from WebAssembly text. Each sets a header that shows which guest an event passed through.

use sha2::{Digest, Sha256};

pub use weir_wasm::sandbox::test_guest::{TestGuest, on};

pub const TRAP: &str = "(call $log (i32.const 3) <<no such field>>) unreachable";
pub const LOOP: &str = "(loop $again (br $again))";
pub const DROP: &str = "(i32.store (local.get $outcome) (i32.const 3))";
pub const REJECT: &str = "(call $choose (local.get $outcome) (i32.const 4) <<not wanted>>)";

/// A guest that sets the header `version` to `name`.
pub fn version(name: &str) -> TestGuest {
    version_that(name, "")
}

/// Like [`version`], and then runs the WebAssembly instructions in `action` on each event.
pub fn version_that(name: &str, action: &str) -> TestGuest {
    TestGuest::plain(set("version", name) + action)
}

pub fn set(header: &str, value: &str) -> String {
    format!("(call $choose (local.get $outcome) (i32.const 1) (call $pair <<{header}>> <<{value}>>) (i32.const 1))")
}

/// A guest that sets the header `version` to the value of its first setting.
pub fn configurable() -> TestGuest {
    let configure = "(memory.copy (i32.const 512) (call $get (i32.add (local.get $settings) (i32.const 8))))
        (i32.store (i32.const 508) (i32.load offset=12 (local.get $settings)))";
    let each = "(call $choose (local.get $outcome) (i32.const 1)
        (call $pair <<version>> (i32.const 512) (i32.load (i32.const 508))) (i32.const 1))";
    TestGuest { configure: configure.into(), ..TestGuest::plain(each) }
}

/// A guest in the packed world. It also adds one to each body's first byte, so that a second pass would show. It takes
/// tens of microseconds for each event, so that a test can keep it busy.
pub fn laborious(name: &str) -> TestGuest {
    let each = "(i32.store8 (local.get $body) (i32.add (i32.load8_u (local.get $body)) (i32.const 1)))
        (i32.store (i32.const 64) (i32.const 40000))
        (loop $work
          (i32.store (i32.const 64) (i32.sub (i32.load (i32.const 64)) (i32.const 1)))
          (br_if $work (i32.load (i32.const 64))))";
    let finish = format!(
        "(call $choose (i32.const 12) (i32.const 1) (local.get $bytes) (local.get $size))
        (call $put (i32.const 24) (local.get $ends) (local.get $count))
        (local.set $event (call $allocate (i32.mul (local.get $count) (i32.const 4))))
        (loop $codes
          (local.set $index (i32.sub (local.get $index) (i32.const 1)))
          (i32.store (i32.add (local.get $event) (i32.mul (local.get $index) (i32.const 4))) (i32.const 1))
          (br_if $codes (local.get $index)))
        (call $put (i32.const 32) (call $pair <<version>> <<{name}>>) (i32.const 1))
        (drop (call $pair {} (local.get $event) (local.get $count)))",
        weir_wasm::sandbox::test_guest::numbers(&[name.len() as u8])
    );
    TestGuest { finish, ..TestGuest::packed(each) }
}

pub fn digest(guest: &TestGuest) -> String {
    format!("{:x}", Sha256::digest(guest.component()))
}
