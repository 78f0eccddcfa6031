//! The Lambda function. `docs/deploying.md` lists the variables that set it up.

use std::{env, io::Write, time::SystemTime};

use lambda_runtime::{Error, LambdaEvent, service_fn};
use xgsi_processor::{DEFAULT_BASE_READS, Processor, Role, Services, behavior_version, job::Rate, lambda::Event};

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    // The SDK and the runtime log whole requests and events at lower levels.
    tracing_subscriber::fmt().json().flatten_event(true).with_max_level(tracing::Level::WARN).init();
    let table = variable("XGSI_TABLE").ok_or("set XGSI_TABLE to the name of the base table")?;
    let base_reads = variable("XGSI_MAX_RCU").map_or(Ok(Rate(Some(DEFAULT_BASE_READS))), |text| text.parse());
    let base_reads = base_reads.map_err(|problem| format!("XGSI_MAX_RCU: {problem}"))?;
    let role = Role::Lambda {
        queue: variable("XGSI_QUEUE_URL"),
        dead_letters: variable("XGSI_DEAD_LETTER_URL"),
        stream: variable("XGSI_STREAM_ARN"),
    };
    let services = Services::new(&aws_config::load_defaults(behavior_version()).await);
    let processor = Processor::new(services, &table, role).with_base_reads(base_reads.0);

    let handle = async |event: LambdaEvent<Event>| {
        let time = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        let response = processor.invoke(&event.payload, time).await;
        let lines = processor.metrics.take_lines(&table, processor.now());
        std::io::stdout().write_all(lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes())?;
        // The runtime logs this error, so it holds only the code.
        response.map_err(|fault| Error::from(format!("{} failed: {}", fault.operation, fault.code)))
    };
    lambda_runtime::run(service_fn(handle)).await
}
