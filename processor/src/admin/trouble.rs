//! What is wrong in a status, each with its remedy. Nothing here does I/O.

use std::time::Duration;

use xgsi_core::{
    catalog::{Catalog, Cause, Live, Source, State},
    time::Time,
};

use super::status::{GenerationStatus, Status};
use crate::{
    health::{Heartbeat, Host},
    times::{SCHEDULE, SIGN_SLACK},
};

pub fn trouble(status: &Status, catalog: &Catalog, alive: &[&Heartbeat], now: Time) -> Vec<String> {
    let mut trouble = Vec::new();
    if status.processors == 0 && !catalog.live.is_empty() {
        trouble.push(String::from(match alive.is_empty() {
            true => "no processor is running; deploy the Lambda or start `xgsi run`",
            false => "no processor reads the table's present stream; deploy again with the new stream's ARN",
        }));
    }
    // An idle function brings the watermark on only once a minute.
    let is_runner = alive.iter().any(|it| it.host() == Host::Runner);
    let bearable = (catalog.settle() * 5).max(if is_runner { Duration::ZERO } else { SIGN_SLACK });
    trouble.extend(catalog.source.iter().filter(|_| !is_runner).flat_map(|source| standstills(source, now)));
    for (live, generation) in catalog.live.values().zip(&status.generations) {
        trouble.extend(of_generation(catalog, live, generation, bearable));
    }
    if Duration::from_millis(status.backlog_ms) > bearable {
        trouble.push(format!(
            "rechecks are {} s behind; if a processor is running, give the table more read capacity or raise the read cap",
            status.backlog_ms / 1000
        ));
    }
    for job in &status.jobs {
        trouble
            .extend(job.paused.as_ref().map(|why| format!("a {} job is paused: {why}; run `xgsi resume`", job.kind)));
    }
    if status.unreadable_records > 0 {
        trouble.push("some stream records could not be read; run `xgsi verify --repair`".to_owned());
    }
    let unreadable = catalog.unreadable.iter();
    trouble
        .extend(unreadable.map(|id| format!("{id} is defined in a way that this release cannot read; upgrade xgsi")));
    trouble
}

/// The stream or the queue, if it has had something waiting that the function has not been handed.
fn standstills(source: &Source, now: Time) -> impl Iterator<Item = String> {
    // The watchdog pings the queue every minute.
    let queue_since = source.queue.as_ref().map(|_| source.queue_at + SIGN_SLACK);
    [(source.unread_at, "stream"), (queue_since, "work queue")].into_iter().filter_map(move |(since, what)| {
        let seconds = Some(now.since(since?)).filter(|waited| *waited > SCHEDULE)?.as_secs();
        Some(format!("the {what} has lain unread for {seconds} s; check that the function's mapping for it is enabled"))
    })
}

fn of_generation(catalog: &Catalog, live: &Live, status: &GenerationStatus, bearable: Duration) -> Vec<String> {
    let id = &status.id;
    let mut trouble = Vec::from_iter(
        status.stale.map(|cause| format!("{id} is stale, because {cause}; {}", remedy(catalog, live, cause))),
    );
    if Duration::from_millis(status.lag_ms) > bearable {
        let check = match status.repairs_queued {
            true => format!("check that table {} has capacity", status.table),
            false => "check that the processor is running, and read its log".to_owned(),
        };
        trouble.push(format!("{id} is {} s behind; {check}", status.lag_ms / 1000));
    }
    if status.violations > 0 && status.state != State::Retired {
        trouble.push(format!("{id} has items that cannot be indexed; `xgsi inspect --key KEY` explains one"));
    }
    trouble
}

fn remedy(catalog: &Catalog, live: &Live, cause: Cause) -> String {
    let name = &live.index.id.index;
    let has_stream = catalog.source.as_ref().is_some_and(|source| source.stream.is_some());
    let first = match cause {
        _ if !has_stream => "turn on the table's stream with NEW_AND_OLD_IMAGES, point the processor at it, then ",
        Cause::TableReplaced | Cause::StreamReplaced => "see that the processor reads the new stream, then ",
        Cause::ProcessorTooOld => "deploy the function or start `xgsi run` from this release, then ",
        _ => "",
    };
    if catalog.can_maintain(live) && live.generation.is_repairable() {
        let heals = catalog.settings.as_ref().is_some_and(|settings| !settings.repairs_by_hand);
        format!(
            "{first}{}run `xgsi verify {name} --repair`",
            if heals { "wait for the processor to repair it, or " } else { "" }
        )
    } else {
        format!("{first}run `xgsi apply`, and then `xgsi drop {name} --generation {}`", live.index.id.generation)
    }
}
