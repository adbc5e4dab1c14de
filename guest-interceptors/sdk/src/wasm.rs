//! Connects the SDK to the bindings that are generated from `wit/`. Buffers move between the two without being copied.

use std::cell::RefCell;
use std::marker::PhantomData;

use self::bindings::exports::weir::interceptor::batches as wit;
use crate::Interceptor;
use crate::batch::{Batch, Column, Packed};
use crate::host::{self, Level};
use crate::instance::{self, Instance};

pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "batch-interceptor",
        pub_export_macro: true,
        export_macro_name: "export_world",
    });
}

pub(crate) mod imports {
    use super::bindings::weir::interceptor::host as wit;
    pub use super::bindings::weir::interceptor::host::{
        agent_info, count, now, random, read_data, time_zone, utc_offset,
    };
    use crate::host::Level;

    pub fn log(level: Level, message: &str) {
        let level = match level {
            Level::Debug => wit::Level::Debug,
            Level::Info => wit::Level::Info,
            Level::Warn => wit::Level::Warn,
            Level::Error => wit::Level::Error,
        };
        wit::log(level, message);
    }
}

thread_local! {
    static INSTANCE: RefCell<Option<Box<dyn Instance>>> = const { RefCell::new(None) };
}

pub struct Exported<T>(PhantomData<T>);

impl<T: Interceptor> wit::Guest for Exported<T> {
    fn configure(settings: Vec<wit::Setting>) -> Result<wit::Traits, String> {
        // A trap carries no message, so the hook logs the panic's message before the guest traps.
        std::panic::set_hook(Box::new(|panic| host::log(Level::Error, &panic.to_string().replacen(":\n", ": ", 1))));

        let pairs: Vec<_> = settings.iter().map(|setting| (setting.key.as_str(), setting.value.as_str())).collect();
        let instance = instance::configure::<T>(&pairs).map_err(|error| error.to_string())?;
        let stateless = instance.is_stateless();
        INSTANCE.set(Some(instance));
        Ok(wit::Traits { stateless })
    }

    fn intercept(batch: wit::Batch) -> wit::Changes {
        let batch = Batch { bodies: batch.bodies.into(), headers: batch.headers.into_iter().map(Into::into).collect() };
        let changes = INSTANCE.with_borrow_mut(|instance| {
            instance.as_mut().expect("the contract puts configure before intercept").intercept(&batch)
        });
        let rejections = changes.rejections.into_iter();
        wit::Changes {
            origins: changes.origins,
            bodies: changes.bodies.map(Into::into),
            headers: changes.headers.into_iter().map(Into::into).collect(),
            rejections: rejections.map(|it| wit::Rejection { index: it.index, reason: it.reason }).collect(),
        }
    }

    fn close() {
        if let Some(mut instance) = INSTANCE.take() {
            instance.close();
        }
    }
}

impl From<wit::Packed> for Packed {
    fn from(wit::Packed { bytes, ends }: wit::Packed) -> Self {
        Self { bytes, ends }
    }
}

impl From<Packed> for wit::Packed {
    fn from(Packed { bytes, ends }: Packed) -> Self {
        Self { bytes, ends }
    }
}

impl From<wit::Column> for Column {
    fn from(wit::Column { name, values, codes }: wit::Column) -> Self {
        Self { name, values: values.into(), codes }
    }
}

impl From<Column> for wit::Column {
    fn from(Column { name, values, codes }: Column) -> Self {
        Self { name, values: values.into(), codes }
    }
}
