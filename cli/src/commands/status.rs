//! `xgsi status`, and pausing the jobs that it shows.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::json;
use xgsi_core::{
    catalog::State,
    fault::{Allow, Fault, FaultKind},
    time::Time,
};
use xgsi_processor::admin::{JobStatus, Operator, Status};

use super::verify;
use crate::{
    args::Global,
    failure::TROUBLE,
    output::{count, note, table},
    progress::fraction,
    values::show_key,
};

/// Violations are counted up to this, for each generation.
const VIOLATIONS: u64 = 1000;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const WAKE_INTERVAL: Duration = Duration::from_secs(2);
/// How long a wait bears with no sign of a processor, or of a build's moving.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(global: &Global, check: bool, wait: bool, timeout: Option<Duration>) -> Result<ExitCode> {
    let operator = global.operator().await?;
    match operator.losses.check().await {
        // Credentials that may only read still get a status.
        Err(fault) if fault.kind == FaultKind::Denied => note(&format!("The table itself was not checked: {fault}")),
        Ok(None) if operator.store.catalog.get().await?.source.is_none() => drop(operator.store.base_table().await?),
        checked => drop(checked?),
    }
    let hindrance = if wait { wait_until_caught_up(&operator, timeout.unwrap_or(Duration::MAX)).await? } else { None };
    if !wait {
        wake_idle_function(&operator).await.allow(FaultKind::Denied)?;
    }
    let status = operator.status(VIOLATIONS as usize).await?;
    global.output.report(&status, || describe(&status))?;
    match hindrance {
        _ if check && !status.trouble.is_empty() => Ok(ExitCode::from(TROUBLE)),
        Some(hindrance) => bail!("stopped waiting: {hindrance}"),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// A function that has no records moves the watermark only once a minute, so it is asked to now.
async fn wake_idle_function(operator: &Operator) -> Result<(), Fault> {
    let (catalog, asked_at) = (operator.store.catalog.get().await?, operator.store.now());
    let before = catalog.watermark().stream.through;
    if operator.queue.url(&catalog).is_some() && asked_at.since(before) > WAKE_INTERVAL {
        operator.queue.ping(&catalog, true).await?;
        while operator.store.now().since(asked_at) < WAKE_INTERVAL
            && operator.store.catalog.refresh().await?.watermark().stream.through == before
        {
            tokio::time::sleep(POLL_INTERVAL / 2).await;
        }
    }
    Ok(())
}

/// Waits until every change made before now has reached finished indexes. Gives the reason if it stops short.
pub async fn wait_until_caught_up(operator: &Operator, timeout: Duration) -> Result<Option<&'static str>> {
    let (asked_at, began, mut woken) = (operator.store.now(), Instant::now(), None);
    loop {
        let status = operator.status(1).await?;
        let running = status
            .jobs
            .iter()
            .filter(|job| job.result.is_none() && (job.on_lambda || job.kind == "build"))
            .collect_vec();
        let is_building = status.generations.iter().any(|it| it.state == State::Building);
        let is_busy = is_building || running.iter().any(|job| job.on_lambda);
        let is_behind = status.caught_up_at < asked_at;
        let moved_at: Time = running.iter().map(|job| job.progress.touched_at).fold(asked_at, Time::max);
        let is_stalled =
            operator.store.now().since(moved_at) > PATIENCE * 4 + Duration::from_secs(status.settle_seconds * 2);
        if status.generations.is_empty() || !is_busy && !is_behind {
            return Ok(None);
        }
        let hindrances = [
            (running.iter().any(|job| job.paused.is_some()), "a job is paused"),
            (status.processors == 0 && began.elapsed() > PATIENCE, "no processor is running"),
            (is_building && is_stalled, "no build is moving; run `xgsi apply` again"),
            (began.elapsed() > timeout, "the time is up"),
        ];
        if let Some((_, hindrance)) = hindrances.into_iter().find(|(holds, _)| *holds) {
            return Ok(Some(hindrance));
        }
        if woken.is_none_or(|at: Instant| at.elapsed() > WAKE_INTERVAL) && !is_busy {
            woken = Some(Instant::now());
            operator.queue.ping(&*operator.store.catalog.get().await?, true).await?;
        }
        tokio::time::sleep(if is_busy { POLL_INTERVAL * 4 } else { POLL_INTERVAL }).await;
    }
}

/// A whole generation that is newer than the active one is ready to take its place.
pub fn state_name(state: State, generation: u32, active: Option<u32>) -> &'static str {
    if state == State::Retired && active < Some(generation) { "ready" } else { state.name() }
}

fn describe(status: &Status) -> String {
    if status.generations.is_empty() && status.trouble.is_empty() {
        return format!("{} has no xgsi indexes; define one in xgsi.toml, and run `xgsi apply`.", status.table);
    }
    let rows = status.generations.iter().map(|it| {
        let lag =
            format!("{:.1} s{}", it.lag_ms as f64 / 1000.0, if it.repairs_queued { ", repairs queued" } else { "" });
        let violations = format!("{}{}", it.violations, if it.violations >= VIOLATIONS { "+" } else { "" });
        let active =
            status.generations.iter().find(|other| other.id.index == it.id.index && other.state == State::Active);
        let state = state_name(it.state, it.id.generation, active.map(|active| active.id.generation));
        [it.id.index.clone(), it.id.generation.to_string(), state.to_owned(), lag, violations]
    });
    let processors = count(status.processors as u64, "processor", "processors");
    let mut lines = vec![
        format!(
            "{}: {processors}, settle {} s, backlog of rechecks {} s\n",
            status.table,
            status.settle_seconds,
            status.backlog_ms / 1000
        ),
        table(&["index", "generation", "state", "lag", "violations"], rows),
    ];
    for generation in &status.generations {
        let examples = generation.violation_examples.iter();
        lines
            .extend(examples.map(|it| format!("violation in {}: {}: {}", generation.id, show_key(&it.key), it.reason)));
    }
    lines.extend(status.jobs.iter().map(describe_job));
    lines.extend(status.trouble.iter().map(|trouble| format!("! {trouble}")));
    lines.join("\n")
}

fn describe_job(job: &JobStatus) -> String {
    let subject = format!("\n{} {}", job.kind, job.indexes.iter().join(", "));
    if let Some(tally) = &job.result {
        return format!("{subject}, as it last ended:\n{}", verify::describe(tally));
    }
    let place = if job.on_lambda { "on the processor" } else { "if its command has stopped, run it again to resume" };
    let (percent, items) =
        (fraction(&job.progress, job.expected_items) * 100.0, count(job.progress.tally.items, "item", "items"));
    format!("{subject}: {percent:.0}%, {items} ({place})")
}

pub async fn set_paused(global: &Global, paused: bool) -> Result<()> {
    let jobs = global.operator().await?.jobs.set_paused(paused).await?;
    let (result, verb) = (json!({"jobs": jobs.len(), "paused": paused}), if paused { "Paused" } else { "Resumed" });
    Ok(global.output.report(&result, || format!("{verb} {}.", count(jobs.len() as u64, "job", "jobs")))?)
}
