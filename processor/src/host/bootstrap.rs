//! The Lambda function's process: its settings, its clients, and AWS's own runtime.

use std::{
    cell::Cell,
    fmt,
    process::ExitCode,
    str::FromStr,
    time::{Duration, SystemTime},
};

use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use bytes::Bytes;
use lambda_runtime::{
    Context, Diagnostic, Error, LambdaEvent, LambdaInvocation, Runtime, service_fn, tower::util::MapRequestLayer,
};
use serde_json::value::RawValue;
use tracing::{Instrument, Level};
use xgsi_core::fault::Fault;

use super::{
    deployer::deploy,
    event::{Event, Response},
    function::{Function, Wiring},
    processor::Processor,
};
use crate::{
    admin::Operator,
    aws::{Services, behavior_version, log_fault, start_logging},
    health::take_metric_lines,
};

/// A connection that has been idle for longer may have been closed while the sandbox was frozen.
const IDLE_TIME: Duration = Duration::from_secs(50);

/// As the templates set it.
const QUEUE_CONCURRENCY: usize = 4;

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

/// The variable's value, or an error that names it.
fn setting<T: FromStr<Err: fmt::Display>>(name: &str) -> Result<Option<T>, String> {
    variable(name).map(|text| text.parse().map_err(|problem| format!("{name}: {problem}"))).transpose()
}

async fn handle(function: &Function, payload: Bytes, context: Context) -> Result<Response, Diagnostic> {
    let Processor { store, activity, .. } = &function.processor;
    let (event, began) =
        (Event::parse(str::from_utf8(&payload).map_err(|error| Diagnostic::from(error.to_string()))?), store.now());
    drop(payload);
    let result =
        function.invoke(&event, context.deadline().duration_since(SystemTime::now()).unwrap_or_default()).await;
    let ((kind, size), milliseconds) = (event.summary(), store.now().since(began).as_millis() as u64);
    tracing::info!(
        kind,
        size,
        milliseconds,
        failed = result.as_ref().map_or(size, |it| it.batch_item_failures.len()),
        "handled an event"
    );
    print!("{}", take_metric_lines(activity, &store.control.base, store.now()));
    result.map_err(diagnose)
}

/// The other job of this program, which the CDK construct gives a function and a role of its own.
async fn serve_deployments(operator: &Operator) -> Result<(), Error> {
    let handle = async |event: LambdaEvent<Box<RawValue>>| match deploy(operator, event.payload.get().as_bytes()).await
    {
        Ok(()) => Ok(serde_json::Map::new()),
        Err(error) => Err(Diagnostic { error_type: "NotApplied".into(), error_message: error.to_string() }),
    };
    Runtime::new(service_fn(handle)).run().await
}

async fn serve() -> Result<(), Error> {
    start_logging(setting("XGSI_LOG")?.unwrap_or(Level::WARN), std::io::stdout);
    let table = variable("XGSI_TABLE").ok_or("set XGSI_TABLE to the name of the base table")?;
    if variable("_HANDLER").as_deref() == Some("apply") {
        return serve_deployments(&Operator::new(&services().await, &table)).await;
    }
    let wiring = Wiring {
        queue: variable("XGSI_QUEUE_URL"),
        dead_letters: variable("XGSI_DEAD_LETTER_URL"),
        stream: variable("XGSI_STREAM_ARN"),
        queue_concurrency: setting("XGSI_QUEUE_CONCURRENCY")?.unwrap_or(QUEUE_CONCURRENCY),
        read_cap: if variable("XGSI_MAX_RCU").as_deref() == Some("auto") { None } else { setting("XGSI_MAX_RCU")? },
    };
    let function = Function::new(&services().await, &table, wiring);
    // The event goes round the runtime's own parse, which would fail it whole for one bad record.
    let payload = Cell::new(Bytes::new());
    let set_aside = |mut invocation: LambdaInvocation| {
        payload.set(std::mem::replace(&mut invocation.body, Bytes::from_static(b"null")));
        invocation
    };
    let in_its_span = |invocation: LambdaEvent<()>| {
        // At this level, so that every line has it.
        let span = tracing::error_span!("invocation", request_id = invocation.context.request_id, table);
        handle(&function, payload.take(), invocation.context).instrument(span)
    };
    Runtime::new(service_fn(in_its_span)).layer(MapRequestLayer::new(set_aside)).run().await
}

/// Runs until Lambda ends the sandbox.
#[tokio::main(flavor = "current_thread")]
pub async fn bootstrap() -> ExitCode {
    let Err(error) = serve().await else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
