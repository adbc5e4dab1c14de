//! Assembles real guests, good and faulty, from lines of WebAssembly text, so that tests need no toolchain.
//!
//! In those lines, `<<text>>` stands for the address and length of the text. `common.wat` has the helper functions.

use wit_component::{ComponentEncoder, StringEncoding};

/// The parts of a guest, each as WebAssembly text.
#[derive(Clone, Default)]
pub struct TestGuest {
    pub is_plain: bool,
    pub is_stateful: bool,
    /// Imports, and then any other items.
    pub items: String,
    /// Runs with `$settings` and `$count`.
    pub configure: String,
    /// Runs for each event with `$body`, `$length`, `$index` and the batch's `$count`.
    /// In the plain world it also has the addresses `$event` and `$outcome`, which is `keep` so far.
    pub each: String,
    /// Runs after the last event.
    pub finish: String,
    pub close: String,
}

/// Runs `action` for the events whose body starts with `letter`.
pub fn on(letter: char, action: &str) -> String {
    let first = "(select (i32.load8_u (local.get $body)) (i32.const 0) (local.get $length))";
    format!("(if (i32.eq {first} (i32.const {})) (then {action}))", letter as u32)
}

impl TestGuest {
    pub fn packed(each: impl Into<String>) -> Self {
        Self { each: each.into(), ..Self::default() }
    }

    pub fn plain(each: impl Into<String>) -> Self {
        Self { is_plain: true, ..Self::packed(each) }
    }

    pub fn component(&self) -> Vec<u8> {
        ComponentEncoder::default().validate(true).module(&self.core_module()).unwrap().encode().unwrap()
    }

    pub fn core_module(&self) -> Vec<u8> {
        let mut module = wat::parse_str(with_texts(&self.text())).unwrap();
        let mut resolve = wit_parser::Resolve::new();
        resolve.push_source("interceptor.wit", include_str!("../../../../../../wit/interceptor.wit")).unwrap();
        let package = resolve.push_source("imports.wit", include_str!("imports.wit")).unwrap();
        let world = resolve.select_world(&[package], Some(if self.is_plain { "plain" } else { "packed" })).unwrap();
        wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
        module
    }

    fn text(&self) -> String {
        let Self { items, configure, each, finish, close, .. } = self;
        let (interface, parameters, begin, find_event) = if self.is_plain { PLAIN } else { PACKED };
        let (imports, items): (Vec<_>, Vec<_>) = items.lines().partition(|line| line.trim().starts_with("(import"));
        let (imports, items) = (imports.join("\n"), items.join("\n"));
        let (common, stateless) = (include_str!("common.wat"), u8::from(!self.is_stateful));
        format!(
            r#"{imports} {common} {items}
            (func (export "{interface}#configure") (param $settings i32) (param $count i32) (result i32)
              (i32.store (i32.const 4) (i32.const {stateless}))
              {configure}
              (i32.const 0))
            (func $intercept (export "{interface}#intercept") {parameters} (result i32)
              (local $index i32) (local $body i32) (local $length i32) (local $event i32) (local $outcome i32)
              {begin}
              (loop $next (if (i32.lt_u (local.get $index) (local.get $count)) (then
                {find_event}
                {each}
                (global.set $seen (i32.add (global.get $seen) (i32.const 1)))
                (local.set $index (i32.add (local.get $index) (i32.const 1)))
                (br $next))))
              {finish}
              (i32.const 0))
            (func (export "{interface}#close") {close})
            (func (export "cabi_post_{interface}#configure") (param i32) (call $reset))
            (func (export "cabi_post_{interface}#intercept") (param i32) (call $reset))"#
        )
    }
}

/// A world's interface, the parameters of its `intercept`, the start of that function, and the code that finds an
/// event.
type World = (&'static str, &'static str, &'static str, &'static str);

const PLAIN: World = (
    "weir:interceptor/events@1.0.0",
    "(param $events i32) (param $count i32)",
    "(call $put (i32.const 0) (call $allocate (i32.mul (local.get $count) (i32.const 12))) (local.get $count))",
    "(local.set $event (i32.add (local.get $events) (i32.mul (local.get $index) (i32.const 16))))
     (local.set $body (i32.load offset=8 (local.get $event)))
     (local.set $length (i32.load offset=12 (local.get $event)))
     (local.set $outcome (i32.add (i32.load (i32.const 0)) (i32.mul (local.get $index) (i32.const 12))))
     (i32.store (local.get $outcome) (i32.const 0))",
);

const PACKED: World = (
    "weir:interceptor/batches@1.0.0",
    "(param $bytes i32) (param $size i32) (param $ends i32) (param $count i32) (param $columns i32) (param $width i32)",
    "(local.set $body (local.get $bytes))",
    "(local.set $body (i32.add (local.get $body) (local.get $length)))
     (local.set $length (i32.sub
       (i32.add (local.get $bytes) (i32.load (i32.add (local.get $ends) (i32.mul (local.get $index) (i32.const 4)))))
       (local.get $body)))",
);

/// A list of numbers below 128, written as a text: for `ends`, `codes` and `origins`.
pub fn numbers(numbers: &[u8]) -> String {
    let text: String = numbers.iter().flat_map(|&number| [number as char, '\0', '\0', '\0']).collect();
    format!("<<{text}>> (drop) (i32.const {})", numbers.len())
}

fn with_texts(source: &str) -> String {
    let mut pieces = source.split("<<");
    let (mut code, mut data, mut address) = (pieces.next().unwrap().to_owned(), String::new(), 1024);
    for piece in pieces {
        let (text, rest) = piece.split_once(">>").unwrap();
        let escaped: String = text.bytes().map(|byte| format!("\\{byte:02x}")).collect();
        data += &format!("(data (i32.const {address}) \"{escaped}\")");
        code += &format!("(i32.const {address}) (i32.const {}) {rest}", text.len());
        address += text.len().next_multiple_of(4);
    }
    format!("(module {code} {data})")
}
