//! Writes the figures as Markdown, each beside its target.

use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::{fs, thread};

use crate::bench::Bench;
use crate::chart::{self, Bar};
use crate::figures::rounded;
use crate::support::checkout;

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
    /// The figure is shown, but has no target.
    None,
}

struct Verdict {
    what: String,
    figure: String,
    target: String,
    is_met: Option<bool>,
}

/// The results of one case.
pub struct Section {
    name: &'static str,
    title: &'static str,
    text: String,
    verdicts: Vec<Verdict>,
    failures: Vec<String>,
    pub bars: Vec<Bar>,
}

impl Section {
    pub fn new(name: &'static str, title: &'static str) -> Self {
        Self { name, title, text: String::new(), verdicts: Vec::new(), failures: Vec::new(), bars: Vec::new() }
    }

    /// Runs `work`. If it panics, records the failure and returns `None`, so that the benchmark can go on.
    pub fn attempt<T>(&mut self, what: &str, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let panic = match catch_unwind(AssertUnwindSafe(|| work(self))) {
            Ok(result) => return Some(result),
            Err(panic) => panic,
        };
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        self.failures
            .push(format!("{what} failed: {}", message.unwrap_or_default().lines().next().unwrap_or_default()));
        None
    }

    pub fn say(&mut self, paragraph: &str) {
        self.text += &format!("\n{paragraph}\n");
    }

    /// Starts a table with names in the first column and figures in the others.
    pub fn columns(&mut self, names: &[&str]) {
        self.text += &format!("\n| {} |\n|---|{}\n", names.join(" | "), "--:|".repeat(names.len() - 1));
    }

    pub fn row(&mut self, cells: &[String]) {
        self.text += &format!("| {} |\n", cells.join(" | "));
    }

    /// Compares a figure with its target. `unit` is appended verbatim to both, so it may start with a space.
    pub fn judge(&mut self, what: &str, figure: f64, unit: &str, target: Target) {
        let (target, is_met) = match target {
            Target::AtLeast(least) => (format!("at least {least}{unit}"), Some(figure >= least)),
            Target::AtMost(most) => (format!("at most {most}{unit}"), Some(figure <= most)),
            Target::Under(limit) => (format!("under {limit}{unit}"), Some(figure < limit)),
            Target::None => (String::new(), None),
        };
        let figure = if figure.fract() == 0.0 { figure.to_string() } else { rounded(figure) } + unit;
        self.verdicts.push(Verdict { what: what.to_owned(), figure, target, is_met });
    }
}

impl Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)?;
        if !self.verdicts.is_empty() {
            writeln!(out, "\n| | Measured | Target | |\n|---|--:|---|---|")?;
        }
        for Verdict { what, figure, target, is_met } in &self.verdicts {
            let word = is_met.map_or("", |is_met| if is_met { "met" } else { "**missed**" });
            writeln!(out, "| {what} | {figure} | {target} | {word} |")?;
        }
        self.failures.iter().try_for_each(|failure| writeln!(out, "\n**{failure}**"))
    }
}

pub struct Report {
    machine: String,
    sections: Vec<Section>,
}

impl Report {
    pub fn new(bench: &Bench) -> Self {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap();
        let model = cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
        let machine = format!(
            "Measured on {} cores ({}), with `--events {}` and `--runs {}`.\n",
            thread::available_parallelism().unwrap(),
            model.unwrap_or(std::env::consts::ARCH),
            bench.events,
            bench.runs
        );
        println!("{machine}");
        Self { machine, sections: Vec::new() }
    }

    /// Prints the section and saves all sections so far, so that an interrupted run keeps its figures.
    pub fn add(&mut self, section: Section) {
        let titled = |section: &Section| format!("## {}\n{section}\n", section.title);
        print!("{}", titled(&section));
        self.sections.push(section);
        let (folder, sections) = (checkout("target/bench"), String::from_iter(self.sections.iter().map(titled)));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("figures.md"), format!("{}\n{sections}", self.machine)).unwrap();
        if let Some(chart) = self.chart() {
            fs::write(folder.join("performance.svg"), chart).unwrap();
        }
    }

    /// In `docs/performance.md`, replaces the text between `<!-- NAME -->` and `<!-- /NAME -->` with each case's
    /// results.
    pub fn update_docs(&self) {
        let path = checkout("docs/performance.md");
        let mut page = fs::read_to_string(&path).unwrap();
        let mut fill = |name: &str, block: &str| {
            let opening = format!("<!-- {name} -->\n");
            if let Some((from, to)) = page.find(&opening).zip(page.find(&format!("<!-- /{name} -->"))) {
                page.replace_range(from + opening.len()..to, &format!("\n{}\n\n", block.trim()));
            }
        };
        let sound: Vec<_> = self.sections.iter().filter(|section| section.failures.is_empty()).collect();
        fill("machine", &self.machine);
        for section in &sound {
            fill(section.name, &section.to_string());
        }
        match self.chart().filter(|_| sound.iter().filter(|it| !it.bars.is_empty()).count() == chart::JOBS) {
            Some(chart) => {
                fs::write(checkout("docs/performance.svg"), chart).unwrap();
                fill("chart", "![The rate and the CPU per event of each job below](performance.svg)");
            }
            None => eprintln!("docs/performance.svg is unchanged: it needs all {} jobs from one run", chart::JOBS),
        }
        fs::write(path, page).unwrap();
    }

    pub fn conclude(self) -> ExitCode {
        let verdicts = || self.sections.iter().flat_map(|section| section.verdicts.iter().map(|it| (section.name, it)));
        let count = |is_met| verdicts().filter(|(_, verdict)| verdict.is_met == Some(is_met)).count();
        println!("Targets: {} met, {} missed. The figures are in target/bench.", count(true), count(false));
        for (name, Verdict { what, figure, target, .. }) in verdicts().filter(|(_, it)| it.is_met == Some(false)) {
            println!("  missed  {name}: {what}: {figure}, and the target is {target}");
        }
        let mut code = ExitCode::SUCCESS;
        for section in &self.sections {
            for failure in &section.failures {
                println!("  FAILED  {}: {failure}", section.name);
                code = ExitCode::FAILURE;
            }
        }
        code
    }

    fn chart(&self) -> Option<String> {
        let jobs = self.sections.iter().filter(|section| !section.bars.is_empty());
        let jobs: Vec<_> = jobs.map(|section| (section.title, &section.bars[..])).collect();
        (!jobs.is_empty()).then(|| chart::draw(&jobs))
    }
}
