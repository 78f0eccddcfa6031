//! Each handler on the same stream events, in turn.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;
use xgsi_shared::internal::{Clock, SystemClock};
use xgsi_tests::{cloud::queue, runtime_api::Function};

use crate::{
    report::{Chart, header, median, row},
    rig::{CONTENDERS, Contender, Rig, field},
    usage,
    workload::{Change, DERIVED, INDEX, ITEM_BYTES, mix},
};

/// Enough for Node's compiler to finish.
const WARM_ROUNDS: usize = 10;
const ROUNDS: usize = 15;
/// A note waits `settle`, and in a small message up to a quarter more.
const LATEST_DUE: Duration = Duration::from_secs(80);

/// What one event cost, in seconds.
#[derive(Clone, Copy)]
pub struct Cost {
    pub time: f64,
    pub cpu: f64,
    /// Of the rechecks that it led to.
    pub recheck_cpu: f64,
}

pub async fn invoke(function: &mut Function, event: String) -> f64 {
    let (reply, time) = function.invoke(event).await;
    assert_eq!(reply, Ok(json!({"batchItemFailures": []})));
    time.as_secs_f64()
}

/// Hands the event over, and then any notes that it left.
pub async fn play(rig: &Rig, function: &mut Function, event: String) -> Cost {
    let cpu_of = async |function: &Function| {
        // What a handler does just after it answers, such as collecting garbage, counts too.
        tokio::time::sleep(Duration::from_millis(5)).await;
        usage::cpu(&function.process)
    };
    let before = cpu_of(function).await;
    let time = rig.holding_writes(invoke(function, event)).await;
    let after = cpu_of(function).await;
    recheck(rig, function).await;
    Cost { time, cpu: after - before, recheck_cpu: cpu_of(function).await - after }
}

/// Hands over every note that is waiting, and gives the seconds that they took.
pub async fn recheck(rig: &Rig, function: &mut Function) -> f64 {
    let mut seconds = 0.0;
    loop {
        let messages = rig.server.cloud.lock().queue.receive(10, SystemClock.now() + LATEST_DUE);
        if messages.is_empty() {
            return seconds;
        }
        seconds += invoke(function, queue::event(&messages)).await;
        rig.server.cloud.lock().queue.delete(messages.iter().map(|message| message.0));
    }
}

async fn rounds(
    rig: &Rig,
    functions: &mut [(Contender, Function)],
    size: usize,
    first: usize,
    count: usize,
) -> Vec<Vec<Cost>> {
    let mut costs = vec![Vec::new(); functions.len()];
    for round in 0..count {
        let changes: Vec<Change> = (0..size).map(|at| mix(first + round * size + at, ITEM_BYTES)).collect();
        for ((contender, function), costs) in functions.iter_mut().zip(&mut costs) {
            let event = rig.stage(&changes, Duration::ZERO);
            rig.put_entries(DERIVED, changes.iter().filter_map(|change| change.0.as_ref()));
            costs.push(play(rig, function, event).await);
            rig.assert_right(contender.name());
        }
    }
    costs
}

pub async fn run(chart: &mut Chart) {
    let (rig, mut functions) = (Rig::new(INDEX).await, Vec::new());
    for contender in CONTENDERS.into_iter().take(field()) {
        functions.push((contender, Function::start(&mut contender.handler(&rig.url)).await));
    }
    rounds(&rig, &mut functions, 1000, 0, WARM_ROUNDS).await;
    let large = rounds(&rig, &mut functions, 1000, 1_000_000, ROUNDS).await;
    let memory = functions.iter().map(|(_, function)| usage::peak_memory(&function.process)).collect_vec();
    let (single, ten) =
        (rounds(&rig, &mut functions, 1, 2_000_000, 100).await, rounds(&rig, &mut functions, 10, 3_000_000, 100).await);

    let figures = |at: usize| {
        let milliseconds = |costs: &[Cost]| median(costs.iter().map(|cost| cost.time * 1e3));
        // A mean, since garbage is collected only now and then.
        let micros = |cpu: fn(&Cost) -> f64| large[at].iter().map(cpu).sum::<f64>() * 1e3 / ROUNDS as f64;
        let (cpu, with_rechecks) = (micros(|it| it.cpu), micros(|it| it.cpu + it.recheck_cpu));
        [milliseconds(&large[at]), cpu, with_rechecks, memory[at], milliseconds(&single[at]), milliseconds(&ten[at])]
    };
    let all = (0..functions.len()).map(figures).collect_vec();
    let columns = [
        "",
        "Records a second",
        "CPU a record (µs)",
        "With rechecks (µs)",
        "Peak memory (MB)",
        "Batch of 1 (ms)",
        "Batch of 10 (ms)",
    ];
    header("Stream events", &columns);
    for (contender, figures) in CONTENDERS.iter().zip(&all) {
        row(contender.name(), &[&[1e6 / figures[0]], &figures[1..]].concat());
    }
    let measures = [
        "Records a second",
        "CPU a record",
        "CPU with rechecks",
        "Peak memory",
        "Time for a batch of 1",
        "Time for a batch of 10",
    ];
    let ratios = measures.iter().enumerate().map(|(at, measure)| chart.compare(measure, all.iter().map(|it| it[at])));
    row("*Times better than the best peer*", &ratios.collect_vec());
}
