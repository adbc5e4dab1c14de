//! Flume's `timestamp`, `host`, `static` and `uuid`. Each of these interceptors sets one header, and keeps every event.

use fastrand::Rng;
use weir_sdk::{Event, Outcome, SettingError, host};

use crate::context::Context;

pub struct AddHeader {
    header: String,
    preserves_existing: bool,
    value: Value,
}

enum Value {
    Fixed(String),
    Now,
    Id(Ids),
}

impl AddHeader {
    pub fn timestamp(context: &Context) -> Self {
        Self::new(context.or("headerName", "timestamp"), context.flag("preserveExisting", false), Value::Now)
    }

    pub fn host(context: &Context) -> Result<Self, SettingError> {
        let fact = if context.flag("useIP", true) { "ip" } else { "fqdn" };
        let value = host::agent_info(fact).ok_or_else(|| {
            SettingError::new("useIP", format_args!("the agent does not know its {fact}"))
                .help("set the header with a static interceptor")
        })?;
        Ok(Self::new(context.or("hostHeader", "host"), context.flag("preserveExisting", false), Value::Fixed(value)))
    }

    pub fn fixed(context: &Context) -> Self {
        let value = Value::Fixed(context.or("value", "value").to_owned());
        Self::new(context.or("key", "key"), context.flag("preserveExisting", true), value)
    }

    pub fn uuid(context: &Context) -> Self {
        let ids = Value::Id(Ids::new(context.or("prefix", "")));
        Self::new(context.or("headerName", "id"), context.flag("preserveExisting", true), ids)
    }

    fn new(header: &str, preserves_existing: bool, value: Value) -> Self {
        Self { header: header.to_owned(), preserves_existing, value }
    }

    pub fn intercept(&mut self, event: &mut Event) -> Outcome {
        if self.preserves_existing && event.header(&self.header).is_some() {
            return Outcome::Keep;
        }
        match &mut self.value {
            Value::Fixed(value) => event.set_header(&self.header, value),
            Value::Now => event.set_header(&self.header, itoa::Buffer::new().format(host::now())),
            Value::Id(ids) => event.set_header(&self.header, ids.draw()),
        }
        Outcome::Keep
    }
}

/// Generates version 4 UUIDs, each with a fixed prefix.
struct Ids {
    /// A generator for each half of the UUID. A single generator has only 64 bits of state, so in a large fleet two
    /// instances would eventually repeat each other's ids.
    halves: [Rng; 2],
    text: String,
    prefix_len: usize,
}

impl Ids {
    fn new(prefix: &str) -> Self {
        let halves = [host::random(), host::random()].map(Rng::with_seed);
        Self { halves, text: prefix.to_owned(), prefix_len: prefix.len() }
    }

    fn draw(&mut self) -> &str {
        let [high, low] = self.halves.each_mut().map(|half| u128::from(half.u64(..)));
        let id = uuid::Builder::from_random_bytes((high << 64 | low).to_be_bytes()).into_uuid();
        self.text.truncate(self.prefix_len);
        self.text.push_str(id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
        &self.text
    }
}
