//! Finds the partitions in which already published events belong, for `weir repartition`.

use weir_core::event::Batch;

use super::route::Router;
use super::template::Template;
use crate::store::folder_of;

/// Routes by the `timestamp` header even if the sink uses the agent's clock, which would put every event under today.
pub struct Folders(Router);

impl Folders {
    pub fn of(router: &Router) -> Option<Self> {
        let text = router.template.text().replace("%D", "%m/%d/%y");
        let template = Template::parse(&format!("{}/file", text.rsplit_once('/')?.0)).ok()?;
        Some(Self(Router { template, uses_arrival: false, ..*router }))
    }

    /// Groups the events by their folder below the root. The events under `None` lack a header or a time that the path
    /// needs.
    pub fn sort(&self, batch: &Batch) -> Vec<(Option<String>, Vec<u32>)> {
        let columns: Vec<_> = self.0.template.headers().iter().map(|name| batch.header(name)).collect();
        let has_headers =
            |event: &u32| columns.iter().all(|column| column.is_some_and(|it| it.get(*event as usize).is_some()));
        let mut sorted = Vec::new();
        for route in self.0.route(batch, 0) {
            let folder = route.bucket.ok().map(|path| folder_of(&path).to_owned());
            let (placed, unplaced) = route.events.into_iter().partition(has_headers);
            sorted.extend([(folder, placed), (None, unplaced)]);
        }
        sorted.retain(|(_, events): &(_, Vec<_>)| !events.is_empty());
        sorted
    }
}
