//! Late records beside fresh ones, through the Lambda.

use std::time::Duration;

use itertools::Itertools;
use xgsi_shared::internal::{Clock, SystemClock};
use xgsi_tests::{
    cloud::{BASE, stream},
    runtime_api::Function,
};

use crate::{
    report::{GOALS, header, row},
    rig::{Contender, Rig},
    stream::{invoke, recheck},
    workload::{DERIVED, INDEX, ITEM_BYTES, mix},
};

const RECORDS: usize = 30_000;

/// Records a second. Rechecks come all together at the end, so that no pause refills their read cap.
async fn rate(age: Duration) -> f64 {
    let (rig, changes) = (Rig::new(INDEX).await, (0..RECORDS).map(|number| mix(number, ITEM_BYTES)).collect_vec());
    rig.put_entries(DERIVED, changes.iter().filter_map(|change| change.0.as_ref()));
    let mut function = Function::start(&mut Contender::Xgsi.handler(&rig.url)).await;
    let events = {
        let (cloud, at) = (&mut rig.server.cloud.lock(), SystemClock.now() - age);
        for (old, new) in &changes {
            let key = old.as_ref().or(new.as_ref()).expect("an image");
            cloud.table(BASE).write(key, old.clone());
            cloud.change(key, new.clone(), at);
        }
        let batches = cloud.stream.shards[0].records.chunks(1000);
        batches.map(|batch| stream::event(batch.iter().map(|(_, record)| record))).collect_vec()
    };
    let mut seconds = 0.0;
    for event in events {
        seconds += rig.holding_writes(invoke(&mut function, event)).await;
    }
    seconds += recheck(&rig, &mut function).await;
    rig.assert_right("xgsi");
    RECORDS as f64 / seconds
}

pub async fn run() {
    header("30,000 records of the mix through the Lambda, rechecks included", GOALS);
    let (fresh, late) = (rate(Duration::ZERO).await, rate(Duration::from_secs(120)).await);
    row("Fresh records a second", &[fresh]);
    row("Late records a second", &[late]);
    row("Late beside fresh", &[late / fresh, 0.6, 0.9]);
}
