//! The types of `wit/interceptor.wit`. Types that go to a guest borrow from the batch. Types that come back are not yet
//! checked.
//!
//! wasmtime compares these types with a guest's own types when the guest starts.

use wasmtime::component::{ComponentType, Lift, Lower};
use weir_core::event;

#[derive(ComponentType, Lift, Clone, Copy, Debug, PartialEq, Eq)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "only guests make these")]
pub enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Setting<'a> {
    pub key: &'a str,
    pub value: &'a str,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Traits {
    pub stateless: bool,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct HeaderIn<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct EventIn<'a> {
    pub headers: Vec<HeaderIn<'a>>,
    pub body: &'a [u8],
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Header {
    pub name: String,
    pub value: String,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Event {
    pub headers: Vec<Header>,
    pub body: Vec<u8>,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum Outcome {
    #[component(name = "keep")]
    Keep,
    #[component(name = "set-headers")]
    SetHeaders(Vec<Header>),
    #[component(name = "replace")]
    Replace(Vec<Event>),
    #[component(name = "discard")]
    Discard,
    #[component(name = "reject")]
    Reject(String),
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct PackedIn<'a> {
    bytes: &'a [u8],
    ends: &'a [u32],
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct ColumnIn<'a> {
    name: &'a str,
    values: PackedIn<'a>,
    codes: &'a [u32],
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct BatchIn<'a> {
    bodies: PackedIn<'a>,
    headers: Vec<ColumnIn<'a>>,
}

impl<'a> BatchIn<'a> {
    pub fn of(batch: &'a event::Batch) -> Self {
        let packed = |values: &'a event::Packed| PackedIn { bytes: values.bytes(), ends: values.ends() };
        let present = batch.headers().iter().filter(|column| column.codes().iter().any(|&code| code != 0));
        let headers = present.map(|column| ColumnIn {
            name: column.name(),
            values: packed(column.values()),
            codes: column.codes(),
        });
        Self { bodies: packed(batch.bodies()), headers: headers.collect() }
    }
}

#[derive(ComponentType, Lift, Default)]
#[component(record)]
pub struct Packed {
    pub bytes: Vec<u8>,
    pub ends: Vec<u32>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Column {
    pub name: String,
    pub values: Packed,
    pub codes: Vec<u32>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Rejection {
    pub index: u32,
    pub reason: String,
}

#[derive(ComponentType, Lift, Default)]
#[component(record)]
pub struct Changes {
    pub origins: Option<Vec<u32>>,
    pub bodies: Option<Packed>,
    pub headers: Vec<Column>,
    pub rejections: Vec<Rejection>,
}
