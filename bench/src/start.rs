//! From starting a process to its first answer, with and without TLS.

use std::time::{Duration, Instant};

use itertools::Itertools;
use xgsi_tests::runtime_api::Function;

use crate::{
    report::{Chart, header, median, row},
    rig::{CONTENDERS, Contender, Rig, field},
    stream::invoke,
    tls::SecureSink,
    workload::{INDEX, ITEM_BYTES, insert},
};

const ROUNDS: usize = 15;

pub async fn run(chart: &mut Chart) {
    let rig = Rig::new(INDEX).await;
    let secure = SecureSink::of(&rig).await;
    let cases = [
        ("Start to first answer", false, 1),
        ("The same with TLS", true, 1),
        ("The same with 1,000 inserts", true, 1000),
    ];
    header("Start to first answer", &["", "Plain (ms)", "With TLS (ms)", "With TLS, 1,000 inserts (ms)"]);
    let mut times = Vec::new();
    for contender in CONTENDERS.into_iter().take(field()).filter(|it| *it != Contender::Library) {
        let mut medians = Vec::new();
        for (_, tls, records) in cases {
            let mut handler = if tls { secure.handler(contender) } else { contender.handler(&rig.url) };
            let changes = (0..records).map(|number| insert(number, ITEM_BYTES)).collect_vec();
            let mut samples = Vec::new();
            for _ in 0..ROUNDS {
                let (event, began) = (rig.stage(&changes, Duration::ZERO), Instant::now());
                let mut function = Function::start(&mut handler).await;
                let answered = async {
                    invoke(&mut function, event).await;
                    began.elapsed()
                };
                samples.push(rig.holding_writes(answered).await.as_secs_f64() * 1e3);
                rig.assert_right(contender.name());
            }
            medians.push(median(samples));
        }
        row(contender.name(), &medians);
        times.push(medians);
    }
    let ratios = cases.iter().enumerate().map(|(at, case)| chart.compare(case.0, times.iter().map(|it| it[at])));
    row("*Times better than the best peer*", &ratios.collect_vec());
}
