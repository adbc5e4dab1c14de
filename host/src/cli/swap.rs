//! `weir swap` and `weir rollback`, which replace a running interceptor's module.

use anyhow::Result;
use weir_wasm::chain::module_argument;

use super::outcome;
use super::target::Target;
use crate::agent::control::Request;

#[derive(clap::Args)]
pub struct Arguments {
    /// The interceptor: r1.i1, or i1 where that is unique
    #[arg(id = "interceptor", value_name = "NAME")]
    name: String,
    /// A .wasm file, an hdfs:// URL or a built-in guest's name
    module: String,
    /// Skip the trial. The module must still load, start and match its pin
    #[arg(long)]
    force: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RollbackArguments {
    /// The interceptor: r1.i1, or i1 where that is unique
    #[arg(id = "interceptor", value_name = "NAME")]
    name: String,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { name, module, force, json, target } = arguments;
    let ask = || {
        let request = Request::Swap { name: name.clone(), module: module_argument(module)?, force: *force };
        target.connect()?.ask(&request)
    };
    outcome::show(&outcome::or_refusal(ask(), name, module, *json)?, *json)
}

pub fn rollback(RollbackArguments { name, json, target }: &RollbackArguments) -> Result<()> {
    let answer = target.connect().and_then(|agent| agent.ask(&Request::Rollback { name: name.clone() }));
    outcome::show(&outcome::or_refusal(answer, name, "", *json)?, *json)
}
