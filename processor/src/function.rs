//! The Lambda function's process: its settings, its clients, and AWS's own runtime.

use std::{
    process::ExitCode,
    time::{Duration, SystemTime},
};

use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use serde_json::value::RawValue;
use xgsi_shared::api::Fault;

use crate::{DEFAULT_BASE_READS, Processor, Role, Services, behavior_version, job::Rate, lambda::Event, log_fault};

/// A connection that has been idle for longer may have been closed while the sandbox was frozen.
const IDLE_TIME: Duration = Duration::from_secs(50);

/// An environment variable that is set, and not empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Lambda may pass this on, so it leaves out the fault's message, which can quote an item.
fn diagnose(fault: Fault) -> Diagnostic {
    log_fault("handle an event", &fault);
    Diagnostic { error_message: format!("{} failed: {}", fault.operation, fault.code), error_type: fault.code }
}

async fn services() -> Services {
    // The default provider gathers entropy for tens of milliseconds at every cold start.
    let tls = Provider::Rustls(CryptoMode::Ring);
    let http = aws_smithy_http_client::Builder::new().pool_idle_timeout(IDLE_TIME).tls_provider(tls).build_https();
    Services::on_one_thread(&aws_config::defaults(behavior_version()).http_client(http).load().await)
}

async fn serve() -> Result<(), Error> {
    // At lower levels the SDK logs its requests.
    tracing_subscriber::fmt().json().flatten_event(true).with_max_level(tracing::Level::WARN).init();
    let table = variable("XGSI_TABLE").ok_or("set XGSI_TABLE to the name of the base table")?;
    let base_reads = variable("XGSI_MAX_RCU").map_or(Ok(Rate(Some(DEFAULT_BASE_READS))), |text| text.parse());
    let base_reads = base_reads.map_err(|problem| format!("XGSI_MAX_RCU: {problem}"))?;
    let role = Role::Lambda {
        queue: variable("XGSI_QUEUE_URL"),
        dead_letters: variable("XGSI_DEAD_LETTER_URL"),
        stream: variable("XGSI_STREAM_ARN"),
    };
    let processor = Processor::new(services().await, &table, role).with_base_reads(base_reads.0);
    // The event is taken as text, since the runtime would fail it whole for one bad record.
    let handle = async |LambdaEvent { payload, context }: LambdaEvent<Box<RawValue>>| {
        let event = Event::parse(payload.get());
        drop(payload);
        let time_left = context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        let result = processor.invoke(&event, time_left).await;
        print!("{}", processor.metrics.take_lines(&table, processor.now()));
        result.map_err(diagnose)
    };
    lambda_runtime::run(service_fn(handle)).await
}

/// Runs until Lambda ends the sandbox.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let Err(error) = serve().await else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
