//! `weir rewrite`, which passes a table's events through interceptors that may change, drop or split them.

use std::io::{self, Write};

use anyhow::{Result, bail};
use indicatif::HumanCount;
use weir_core::event::Guest;
use weir_storage::table::Table;
use weir_wasm::chain::{Chain, purge_saved_swaps};

use super::{Common, Outcome, Partitions, Wait, notify_after, write_examples};
use crate::agent::control::{Client, Request};
use crate::cli::count;
use crate::cli::load::Planned;
use crate::repair::{Rewrite, RewriteReport, Rewriter};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    partitions: Partitions,
    /// The interceptors, with commas between: r1.i1, or i1 where that is unique. Their source need not list them
    #[arg(long, value_name = "NAME", required = true, value_delimiter = ',')]
    through: Vec<String>,
    /// Leave no copy of the old events among originals, dead letters, saved swaps or guests' state
    #[arg(long)]
    purge: bool,
    /// Change them. Without this, it only shows what would change
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    wait: Wait,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { common, partitions, through, purge: purges, apply: applies, wait } = arguments;
    let (planned, table) = common.table.open_with_agent()?;
    let (chain, rewriter) =
        (planned.chain_of(through, &table)?, partitions.rewriter(common, &table, table.only_sink()?));
    let rewriter = Rewriter { deletes_originals: rewriter.deletes_originals || *purges, wait: wait.wait, ..rewriter };
    let (flows, partitions) = (&planned.flows[..], &partitions.partitions[..]);
    let rewrite = Rewrite { rewriter: &rewriter, flows, chain: &chain, partitions, purges: *purges, applies: *applies };
    let mut report = RewriteReport::default();
    let mut ended = rewrite.run(&mut report);
    rewriter.progress.finish_and_clear();
    if ended.is_err() && report.pass.old_files == 0 {
        return notify_after(ended, &table, *applies);
    }
    if *purges && *applies {
        ended = ended.and_then(|()| purge_agent(arguments, &planned, &chain));
    }
    report.pass.left_alone.sort();
    let write = |out: &mut dyn Write| write(&report, arguments, &unreached(&planned, &table, &chain), out);
    let shown = common.show(&Outcome { applied: *applies, report: &report }, &report.pass.left_alone, write);
    notify_after(ended.and(shown).and_then(|()| require_all(&report)), &table, *applies)
}

/// The running agent forgets first, or it could save again what is then removed from its folder.
fn purge_agent(arguments: &Arguments, planned: &Planned, chain: &Chain) -> Result<()> {
    let folder = arguments.common.table.configuration.state_folder(&planned.agent)?;
    let filters = chain.describe().into_iter().filter(|guest| !chain.protective().contains(&guest.name));
    let guests =
        Vec::from_iter(filters.map(|it| Guest::new(&it.name, &it.digest, &it.settings).salted(&planned.agent)));
    Client::reach(&folder)?.map(|agent| agent.ask::<()>(&Request::Purge(guests.clone()))).transpose()?;
    purge_saved_swaps(&folder, &guests)
}

fn require_all(RewriteReport { pass, purged }: &RewriteReport) -> Result<()> {
    if pass.effects.rejected > 0 {
        bail!(
            "{} had to be left as they were, since they were rejected\n  help: have the interceptor drop or pass what \
             it cannot read, and run this again",
            count(pass.effects.rejected, "event")
        );
    }
    match purged.as_ref().and_then(|purged| Some((purged.letters_left.first()?, purged.letters_left.len()))) {
        Some((first, all)) => bail!(
            "{} had to be left as they were, such as {first}, since a protective guest rejects them\n  help: have it \
             drop what it cannot read, and run this again",
            count(all as u64, "dead letter")
        ),
        None => Ok(()),
    }
}

/// The places that may still hold the old events after a purge.
fn unreached(planned: &Planned, table: &Table, chain: &Chain) -> Vec<String> {
    let flows = || planned.flows.iter().filter(|flow| flow.feeds(&table.root));
    let sources = || flows().flat_map(|flow| &flow.sources);
    let read = sources().filter(|source| source.plan.log().is_none()).flat_map(|source| source.plan.describe().reads);
    let mut places = Vec::from_iter(read.map(|what| format!("the source's own copy: {what}")));
    let logs = sources().filter_map(|source| source.plan.log());
    places.extend(logs.map(|log| format!("the log in {}, until the agent deletes its delivered part", log.folder.0)));
    let sinks = flows().flat_map(|flow| &flow.channels).flat_map(|channel| &channel.ends);
    let others = sinks.filter(|sink| sink.table().is_none_or(|it| it.root != table.root)).map(|sink| sink.describe());
    places.extend(others.map(|sink| format!("what {} has written: {}", sink.name, sink.writes)));
    places.extend((!table.root.is_local()).then(|| "HDFS's trash and snapshots, and other hosts' agents".to_owned()));
    let listed = |name: &&String| sources().any(|source| source.chain.only(name).is_some());
    let names = chain.interceptors();
    let saved = names.iter().filter(listed).filter(|name| !chain.protective().contains(name));
    places.extend(
        saved.map(|name| format!("the settings of {name}, which the agent saves again while its source lists it")),
    );
    places.push("configuration files, the agent's own log, and backups".to_owned());
    places.dedup();
    places
}

fn write(report: &RewriteReport, arguments: &Arguments, unreached: &[String], out: &mut dyn Write) -> io::Result<()> {
    let (RewriteReport { pass, purged }, effects) = (report, &report.pass.effects);
    // What is being erased is not printed into a scheduler's log as it goes.
    let examples = if arguments.apply { &[][..] } else { &effects.examples };
    write_examples(examples, out)?;
    let [changed, dropped, added] = [effects.changed, effects.dropped, effects.added].map(HumanCount);
    let added = if added.0 > 0 { format!(", {added} added") } else { String::new() };
    let (events, old) = (count(effects.events, "event"), count(pass.old_files, "file"));
    let counts = format!("Of {events}: {changed} changed, {dropped} dropped{added}.");
    let fate = if arguments.purge { "The originals are deleted." } else { arguments.common.fate_of_originals() };
    match (pass.old_files, arguments.apply) {
        (0, _) => writeln!(out, "Nothing changes, of {events}.")?,
        (_, true) => writeln!(out, "{counts} Replaced {old} with {}. {fate}", HumanCount(pass.new_files))?,
        (_, false) => writeln!(out, "{counts} That would replace {old}. To do it, add --apply.")?,
    }
    if effects.mentions > 0 {
        let events = count(effects.mentions, "event");
        writeln!(out, "The filter keeps {events} with its value elsewhere. A filter with `contains` drops those too.")?;
    }
    let Some(purged) = purged else { return Ok(()) };
    let (originals, letters) = (count(purged.originals, "earlier original"), count(purged.letters, "dead letter"));
    writeln!(out, "{} {originals} and {letters}.", if arguments.apply { "Purged" } else { "It would purge" })?;
    writeln!(out, "\nA purge cannot reach:")?;
    unreached.iter().try_for_each(|place| writeln!(out, "  {}", crate::cli::plain(place)))
}
