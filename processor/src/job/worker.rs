//! Takes a segment one page further, at the job's pace. Local runs and Lambda both use this.

use std::{cell::Cell, time::Duration};

use serde_json::json;
use tokio::time::Instant;
use xgsi_core::{
    Index, IndexId, Item,
    catalog::Catalog,
    fault::{Fault, FaultKind},
    rows::Rows,
    time::Time,
};
use xgsi_shared::internal::Deadline;

use super::{
    Jobs,
    audit::audit,
    find::Confirmed,
    model::{Job, Segment, Side, Tally, Work},
    repair::repair,
    verify::{is_full, look_again, verify},
};
use crate::{
    aws::{Pacer, Rate, Store},
    maintain::{Comparer, Writer},
};

/// Rows that one page may lead to. Past this the page is cut, which bounds its memory.
pub const PAGE_ROWS: usize = 4000;
pub const PAGE_ITEMS: f64 = 1000.0;
const FIRST_PAGE_ITEMS: f64 = 10.0;
/// A page takes about this much of the rate, so that the load is smooth.
const PAGE_SECONDS: f64 = 0.25;
/// How often a segment looks whether the stage before its own is done.
const STAGE_WAIT: Duration = Duration::from_millis(250);
const LAMBDA_STAGE_WAIT: Duration = Duration::from_secs(15);

/// A page of a scan, and the window for writing what it yields.
pub(super) struct Page {
    pub rows: Vec<Item>,
    /// Where the next page starts.
    pub next: Option<Item>,
    pub window: Deadline,
    pub read_at: Time,
    pub tally: Tally,
}

impl Page {
    /// Leaves all but the first `kept` rows to the next page.
    pub fn cut(&mut self, kept: usize, key: impl FnOnce(&Item) -> Item) {
        if kept < self.rows.len() {
            self.rows.truncate(kept);
            self.next = self.rows.last().map(key);
        }
    }
}

/// What the last pages of one kind have shown.
struct PagePace {
    /// Read and write units for each row scanned.
    cost: Cell<Option<(f64, f64)>>,
    /// Shrinks when pages come near to outlasting their window.
    items: Cell<f64>,
}

impl Default for PagePace {
    fn default() -> Self {
        Self { cost: Cell::new(None), items: Cell::new(PAGE_ITEMS / 4.0) }
    }
}

/// Works on the segments of one job, with some share of its rates.
pub(super) struct Worker<'a> {
    pub store: &'a Store,

    pub writer: &'a Writer,
    pub comparer: Comparer,
    pub job: &'a Job,
    pub reads: Pacer,
    pub writes: Pacer,
    /// For the base table's pages, and for an index's.
    paces: [PagePace; 2],
    pub confirmed: Confirmed,
    /// How many of the job's segments are known to be done.
    pub segments_done: Cell<u32>,
}

impl<'a> Worker<'a> {
    /// It gets one part in `shares` of the job's rates.
    pub fn new(jobs: &'a Jobs, job: &'a Job, shares: u32) -> Self {
        let pacer = |rate: Rate| Pacer::new(rate.0.map(|units| units / f64::from(shares.max(1))));
        let (reads, writes) = (pacer(job.rates.reads), pacer(job.rates.writes));
        Self {
            store: &jobs.store,

            writer: &jobs.writer,
            comparer: Comparer { store: jobs.store.clone() },
            job,
            reads,
            writes,
            paces: Default::default(),
            confirmed: Confirmed::default(),
            segments_done: Cell::default(),
        }
    }

    /// The job's generations that have not been dropped meanwhile.
    pub fn indexes<'c>(&self, catalog: &'c Catalog) -> Vec<&'c Index> {
        self.job.indexes.iter().filter_map(|id| Some(&*catalog.live.get(id)?.index)).collect()
    }

    /// Does one page, or one look at suspects. Gives the time to wait for, if nothing can be done yet.
    /// The segment changes only if all of the step succeeds.
    pub async fn step(&self, number: u32, segment: &mut Segment, cutoff: Deadline) -> Result<Option<Time>, Fault> {
        if self.store.now() < self.job.start_at {
            return Ok(Some(self.job.start_at));
        }
        if number >= self.job.open_segments(self.segments_done.get()) {
            return Ok(Some(self.store.now() + if self.job.on_lambda { LAMBDA_STAGE_WAIT } else { STAGE_WAIT }));
        }
        let knows_all = |catalog: &Catalog| self.job.indexes.iter().all(|id| catalog.has_heard_of(id));
        let catalog = self.store.catalog.get_unless(|catalog| !knows_all(catalog)).await?;
        self.job.check_readable(&catalog)?;
        if !segment.suspects.is_empty() && self.store.now() >= segment.next_look {
            look_again(self, &catalog, segment, cutoff).await?;
        } else if segment.scanned || is_full(self.job, segment) {
            return Ok(Some(segment.next_look));
        } else if self.indexes(&catalog).is_empty() && !self.job.indexes.is_empty() {
            segment.scanned = true;
        } else {
            self.do_page(&catalog, number, segment, cutoff).await?;
        }
        segment.touched_at = self.store.now();
        Ok(None)
    }

    async fn do_page(
        &self,
        catalog: &Catalog,
        number: u32,
        segment: &mut Segment,
        cutoff: Deadline,
    ) -> Result<(), Fault> {
        let quota = match self.job.work {
            Work::Verify { sample: Some(items), .. } => {
                items.div_ceil(self.job.width.into()).saturating_sub(segment.rows)
            }
            _ => u64::MAX,
        };
        let is_backward = number >= self.job.width;
        let pace = &self.paces[usize::from(is_backward)];
        let limit = (self.limit(pace) as u64).min(quota).max(1);
        // Waiting comes before the scan, so that it does not use up the page's window.
        let (read_cost, write_cost) = pace.cost.get().unwrap_or((1.0, 1.0));
        let reserved = (read_cost * limit as f64, write_cost * limit as f64);
        futures::join!(self.reads.take(reserved.0, Duration::MAX), self.writes.take(reserved.1, Duration::MAX));

        let began = Instant::now();
        let Some(mut page) = self.scan(catalog, number, segment, limit, cutoff).await? else {
            segment.scanned = true;
            return Ok(());
        };
        match &self.job.work {
            _ if let Some((id, side, _)) = self.job.audit(number) => {
                audit(self, catalog, &catalog.live[id].index, side, &mut page, cutoff).await?;
            }
            Work::Build { .. } | Work::Rescan => self.backfill(catalog, &mut page, cutoff).await?,
            Work::Verify { repair: true, .. } => repair(self, catalog, number, &mut page, cutoff).await?,
            Work::Verify { repair: false, .. } => verify(self, catalog, number, &mut page, segment, cutoff).await?,
            Work::IntoGsi { blueprint, attributes } => self.fill_native(blueprint, attributes, &mut page).await?,
        }
        let checkpoint_units = f64::from(self.job.is_durable());
        self.reads.correct(page.tally.read_units - reserved.0);
        self.writes.correct(page.tally.write_units + checkpoint_units - reserved.1);
        if !page.rows.is_empty() {
            let rows = page.rows.len() as f64;
            pace.cost.set(Some((page.tally.read_units / rows, page.tally.write_units / rows)));
        }
        let is_slow =
            began.elapsed() > catalog.window() / 2 || page.next.is_some() && page.tally.entries >= PAGE_ROWS as u64;
        let items = if is_slow { page.rows.len() as f64 / 2.0 } else { pace.items.get() * 1.5 };
        pace.items.set(items.clamp(FIRST_PAGE_ITEMS, if is_backward { PAGE_ROWS as f64 } else { PAGE_ITEMS }));

        segment.rows += page.rows.len() as u64;
        segment.tally.add(&page.tally);
        if segment.watched_up_to.is_none() || self.job.work.is_repair() {
            segment.scanned = page.next.is_none() || page.rows.len() as u64 >= quota;
            segment.cursor = page.next;
        }
        Ok(())
    }

    fn limit(&self, pace: &PagePace) -> f64 {
        let (reads, writes) = (self.reads.rate(), self.writes.rate());
        let affordable = match pace.cost.get() {
            Some((read_cost, write_cost)) => (reads / read_cost).min(writes / write_cost) * PAGE_SECONDS,
            None if reads.is_infinite() && writes.is_infinite() => PAGE_ITEMS,
            None => FIRST_PAGE_ITEMS,
        };
        // Each page costs a checkpoint, and its reads are rounded up.
        affordable.clamp(FIRST_PAGE_ITEMS, pace.items.get())
    }

    /// `None` if the segment's table belongs to a generation that has been dropped.
    async fn scan(
        &self,
        catalog: &Catalog,
        number: u32,
        segment: &Segment,
        limit: u64,
        cutoff: Deadline,
    ) -> Result<Option<Page>, Fault> {
        let (control, width) = (&self.store.control, self.job.width);
        let scan = |table: &str, number: u32| json!({"TableName": table, "Segment": number, "TotalSegments": width, "ConsistentRead": true});
        let (operation, mut request) = match self.backward(number) {
            None if let Some((id, side, number)) = self.job.audit(number) => {
                let table =
                    catalog.live.get(id).and_then(|live| live.index.tables().nth(usize::from(side == Side::Totals)));
                let Some(table) = table else { return Ok(None) };
                ("Scan", scan(table, number))
            }
            None => ("Scan", scan(&control.base, number)),
            Some((id, part)) => match (catalog.live.get(id), part) {
                (None, _) => return Ok(None),
                (Some(live), Some(number)) => ("Scan", scan(&live.index.table, number)),
                (Some(_), None) => ("Query", control.query(&id.violations_partition(), None)),
            },
        };
        (request["Limit"], request["ReturnConsumedCapacity"]) = (json!(limit), json!("TOTAL"));
        if let Some(cursor) = &segment.cursor {
            request["ExclusiveStartKey"] = json!(cursor);
        }
        let (read_at, window) = (self.store.now(), self.store.clock().after(catalog.window()).min(cutoff));
        let rows: Rows = control.api.attempt(operation, request.to_string().into()).await.inspect_err(|fault| {
            if fault.kind == FaultKind::Throttled {
                self.reads.slow_down();
            }
        })?;
        let tally = Tally { read_units: rows.consumed_capacity.units, ..Tally::default() };
        Ok(Some(Page { rows: rows.items, next: rows.last_evaluated_key, window, read_at, tally }))
    }

    /// For a segment that reads an index: its generation, and which segment of its table, or `None` for its violations.
    pub fn backward(&self, number: u32) -> Option<(&IndexId, Option<u32>)> {
        let (number, width) = (number.checked_sub(self.job.width)?, self.job.width);
        let part = number % (width + 1);
        Some((self.job.indexes.get((number / (width + 1)) as usize)?, (part < width).then_some(part)))
    }

    /// Reads a segment's checkpoint, and its revision.
    pub async fn load(&self, number: u32) -> Result<(Segment, Option<String>), Fault> {
        if !self.job.is_durable() {
            return Ok(Default::default());
        }
        let row = self.store.control.get(&self.job.partition(), &number.to_string()).await?;
        Ok(row.map(|row| (row.body, Some(row.revision))).unwrap_or_default())
    }

    /// Saves a checkpoint. Gives `false` if another worker has moved it meanwhile.
    pub async fn save(&self, number: u32, segment: &Segment, revision: &mut Option<String>) -> Result<bool, Fault> {
        if !self.job.is_durable() {
            return Ok(true);
        }
        let saved =
            self.store.control.swap(&self.job.partition(), &number.to_string(), revision.as_deref(), segment).await?;
        Ok(saved.map(|saved| *revision = Some(saved)).is_some())
    }
}

/// The fault for a step that ran out of time, with the last one that held it up.
pub fn out_of_time(last: Option<Fault>) -> Fault {
    last.unwrap_or_else(|| Fault::new(FaultKind::Throttled, "A page of the scan", "it was not finished in time"))
}
