//! Lists every key of every component, for `weir keys`. A component declares a key by reading it, so each component is
//! made to read an empty section.

use weir_core::config::{self, Declared, Section, Zone};
use weir_wasm::chain;

use crate::connector::component::{Context, Type};
use crate::connector::{channel, sink, source};

pub fn reference() -> Vec<(String, Vec<Declared>)> {
    let mut parts = vec![declared("Every source", |keys| {
        super::planner::read_source_keys(keys, &[]);
        super::dead_letter_folder::read_key(keys, &Default::default());
    })];
    parts.extend(of_types("source", source::TYPES));
    parts.push(declared("Every interceptor, under `interceptors.<name>.`", chain::declare_keys));
    parts.extend(of_types("channel", channel::TYPES));
    parts.push(declared("Every sink", |keys| drop(super::planner::read_sink_channel(keys))));
    parts.extend(of_types("sink", sink::TYPES));
    parts.push(declared("A sink group, under `sinkgroups.<name>.`", |keys| drop(super::sink_groups::read(keys))));
    parts.push(declared("A config filter, under `configfilters.<name>.`", config::declare_filter_keys));
    parts
}

fn of_types<T>(kind: &str, types: &[Type<T>]) -> Vec<(String, Vec<Declared>)> {
    let context =
        Context { zone: Zone::UTC, hadoop: Default::default(), system: Default::default(), infers_schema: false };
    let of_type =
        |it: &Type<T>| declared(&format!("The `{}` {kind}", it.name), |keys| drop((it.configure)(keys, &context)));
    types.iter().map(of_type).collect()
}

fn declared(part: &str, read: impl FnOnce(&mut Section)) -> (String, Vec<Declared>) {
    let mut keys = Section::empty();
    read(&mut keys);
    (part.to_owned(), keys.declared().to_vec())
}
