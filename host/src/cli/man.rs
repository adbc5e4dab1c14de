//! `weir man`, which writes a man page for `weir` and for each command.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap_mangen::Man;

/// The sections of weir(1) that are not generated from the flags' help.
const CLOSING: &str = include_str!("man.roff");

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write them
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Arguments { folder }: &Arguments, weir: clap::Command) -> Result<()> {
    let description = weir.get_about().cloned().unwrap_or_default();
    let summary = "move events from log files and Kafka to HDFS";
    let mut weir = weir.about(summary).long_about(description).disable_help_subcommand(true);
    weir.build();
    let written = fs::create_dir_all(folder).and_then(|()| write_pages(&weir, CLOSING, folder));
    written.with_context(|| format!("cannot write the pages to {folder:?}"))
}

fn write_pages(command: &clap::Command, closing: &str, folder: &Path) -> io::Result<()> {
    let man = Man::new(command.clone()).source(concat!("Weir ", env!("CARGO_PKG_VERSION"))).manual("Weir manual");
    let mut page = Vec::new();
    // An empty date would be left out of the title line, which would shift the fields after it.
    let man = man.date("\"\"");
    man.render(&mut page)?;
    fs::write(folder.join(man.get_filename()), [&page, closing.as_bytes()].concat())?;
    let mut shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    shown.try_for_each(|it| write_pages(it, ".SH \"SEE ALSO\"\n.BR weir (1)\n", folder))
}
