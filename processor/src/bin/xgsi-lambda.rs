//! The Lambda function. `docs/deploying.md` lists the variables that set it up.

use std::convert::Infallible;

use aws_smithy_runtime_api::box_error::BoxError;
use xgsi_processor::{
    Connector, DEFAULT_BASE_READS, Processor, Role, Runtime, Services, job::Rate, lambda::Event, variable,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<Infallible, BoxError> {
    // At lower levels the signer logs its requests.
    tracing_subscriber::fmt().json().flatten_event(true).with_max_level(tracing::Level::WARN).init();
    let table = variable("XGSI_TABLE").ok_or("set XGSI_TABLE to the name of the base table")?;
    let base_reads = variable("XGSI_MAX_RCU").map_or(Ok(Rate(Some(DEFAULT_BASE_READS))), |text| text.parse());
    let base_reads = base_reads.map_err(|problem| format!("XGSI_MAX_RCU: {problem}"))?;
    let role = Role::Lambda {
        queue: variable("XGSI_QUEUE_URL"),
        dead_letters: variable("XGSI_DEAD_LETTER_URL"),
        stream: variable("XGSI_STREAM_ARN"),
    };
    let connector = Connector::new()?;
    let processor = Processor::new(Services::in_lambda(&connector).await?, &table, role).with_base_reads(base_reads.0);
    let runtime = Runtime::new(&connector)?;
    loop {
        let (invocation, json) = runtime.next().await?;
        let event = Event::parse(&json);
        // The requests reuse the text's memory. The event itself is freed only after the answer has gone.
        drop(json);
        let result = processor.invoke(&event, invocation.time_left()).await;
        print!("{}", processor.metrics.take_lines(&table, processor.now()));
        runtime.answer(invocation, result).await?;
    }
}
