//! The Lambda function. `docs/deploying.md` lists the variables that set it up.

use std::{cell::Cell, io::Write, time::SystemTime};

use bytes::Bytes;
use lambda_runtime::{Error, LambdaEvent, LambdaInvocation, Runtime, service_fn};
use tower::util::MapRequestLayer;
use xgsi_processor::{DEFAULT_BASE_READS, Processor, Role, Services, job::Rate, variable};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    // The runtime logs whole events at lower levels.
    tracing_subscriber::fmt().json().flatten_event(true).with_max_level(tracing::Level::WARN).init();
    let table = variable("XGSI_TABLE").ok_or("set XGSI_TABLE to the name of the base table")?;
    let base_reads = variable("XGSI_MAX_RCU").map_or(Ok(Rate(Some(DEFAULT_BASE_READS))), |text| text.parse());
    let base_reads = base_reads.map_err(|problem| format!("XGSI_MAX_RCU: {problem}"))?;
    let role = Role::Lambda {
        queue: variable("XGSI_QUEUE_URL"),
        dead_letters: variable("XGSI_DEAD_LETTER_URL"),
        stream: variable("XGSI_STREAM_ARN"),
    };
    let processor = Processor::new(Services::in_lambda().await?, &table, role).with_base_reads(base_reads.0);

    // The event goes round the runtime's parser, which would walk and copy it before ours does.
    let event = Cell::new(Bytes::new());
    let set_aside = |mut invocation: LambdaInvocation| {
        event.set(std::mem::replace(&mut invocation.body, Bytes::from_static(b"null")));
        invocation
    };
    let handle = async |invocation: LambdaEvent<()>| {
        let time = invocation.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        let response = processor.invoke(String::from_utf8(event.take().into())?, time).await;
        std::io::stdout().write_all(processor.metrics.take_lines(&table, processor.now()).as_bytes())?;
        // The runtime logs this error, so it holds only the code.
        response.map_err(|fault| Error::from(format!("{} failed: {}", fault.operation, fault.code)))
    };
    Runtime::new(service_fn(handle)).layer(MapRequestLayer::new(set_aside)).run().await
}
