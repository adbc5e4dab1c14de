//! A minimal WASI 0.2, for languages whose runtimes import WASI whether they use it or not.
//!
//! A guest gets clocks, random numbers and output streams. It gets no folders, sockets, arguments or environment.

use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock::{self, Duration, Instant};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::deterministic_mode::DeterministicMode;
use super::limits::MAX_HANDLES;
use super::output::{GuestOutput, Stream};

const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub struct Wasi {
    context: WasiCtx,
    resources: ResourceTable,
}

impl Wasi {
    pub fn new(output: &GuestOutput, deterministic_mode: Option<DeterministicMode>) -> Self {
        let mut context = WasiCtx::builder();
        context
            .stdout(output.pipe(Stream::Output))
            .stderr(output.pipe(Stream::Error))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES);
        if let Some(deterministic_mode) = deterministic_mode {
            deterministic_mode.apply_to(&mut context);
        }
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_HANDLES);
        Self { context: context.build(), resources }
    }
}

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.resources }
    }
}

pub fn link_wasi<T: WasiView + 'static>(linker: &mut Linker<T>, wasi: fn(&mut T) -> &mut Wasi) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    monotonic_clock::add_to_linker::<T, HasSelf<Wasi>>(linker.allow_shadowing(true), wasi)?;
    linker.allow_shadowing(false);
    Ok(())
}

/// Every timer is due at once, because the time limit cannot interrupt a guest that sleeps in the host.
impl monotonic_clock::Host for Wasi {
    fn now(&mut self) -> wasmtime::Result<Instant> {
        self.clocks().now()
    }

    fn resolution(&mut self) -> wasmtime::Result<Duration> {
        self.clocks().resolution()
    }

    fn subscribe_instant(&mut self, _: Instant) -> wasmtime::Result<Resource<DynPollable>> {
        self.clocks().subscribe_duration(0)
    }

    fn subscribe_duration(&mut self, _: Duration) -> wasmtime::Result<Resource<DynPollable>> {
        self.clocks().subscribe_duration(0)
    }
}
