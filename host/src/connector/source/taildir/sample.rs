//! Reads the sample of `weir try` with the code that reads logs, so the events are those of a drain of a quiet log.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::keys::Taildir;
use super::lines::{Events, Found, Search, Window};
use super::padding::end_of_text;
use super::reader::decompress;
use crate::connector::source::file::{Contents, Ending};
use crate::connector::source::sample::one_by_one;
use crate::connector::source::{Readings, Sample};

pub fn read(plan: &Taildir, mut sample: Sample) -> Result<Readings<'_>> {
    let (file, failed) = (sample.as_file()?, format!("cannot read {}", sample.name));
    let mut may_grow = sample.copy_more(&file).context(failed.clone())?;
    let (text, name) = (Contents::of(file)?, plan.groups[0].base.join("sample"));
    let (mut start, mut cut, mut search) = (0, 0, Search::default());
    let mut next = move || loop {
        let (end, ending) = match text.compressed() {
            Some(compressed) => match compressed.check()? {
                None => continue,
                Some(Ending::Damaged(cause)) => bail!(cause),
                Some(Ending::Whole | Ending::Cut) => decompress(plan, compressed, start, search.to)?,
            },
            None => {
                let end = end_of_text(text.file(), start, text.file().metadata()?.len(), true)?;
                (end.length, (!may_grow).then_some(Ending::Whole))
            }
        };
        let is_final = ending == Some(Ending::Whole);
        if start < end {
            let all = Window::of(&text, end, plan.max_event_bytes)?;
            let window = Window { start, cut, search, is_over: is_final, is_final, ..all };
            match plan.format.read(&window, &mut 0)? {
                Found::Nothing(stopped) => search = stopped,
                Found::Events(events) => {
                    (start, cut, search) = (events.next, events.cut, Search::default());
                    let events = Events { csv_header: plan.find_csv_header(&text)?, ..events };
                    return Ok(Some(plan.make_batch(events, Path::new(&sample.name), &name, 0)));
                }
            }
        }
        match ending {
            _ if start.max(search.to) < end => {}
            Some(Ending::Whole) => return Ok(None),
            Some(Ending::Cut) => bail!("it is cut short"),
            Some(Ending::Damaged(cause)) => bail!(cause),
            None => may_grow = may_grow && sample.copy_more(text.file())?,
        }
    };
    Ok(one_by_one(move || next().with_context(|| failed.clone())))
}
