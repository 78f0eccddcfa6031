//! The commands that run until a signal stops them: `dev`, `run` and `serve`.

use std::io;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use xgsi_processor::aws::{Rate, start_logging};

use crate::{
    args::Global,
    engine::{Engine, listen},
    output::{note, say},
    serve::Endpoint,
};

/// Is cancelled by Ctrl-C or SIGTERM. The handlers are in place when this returns.
fn stop_signal() -> io::Result<CancellationToken> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()?];
    let stop = CancellationToken::new();
    for (mut signal, stop) in signals.map(|signal| (signal, stop.clone())) {
        tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
    }
    Ok(stop)
}

pub async fn dev(port: u16, data: Option<&str>) -> Result<()> {
    let (stop, engine) = (stop_signal()?, Engine::start(port, data).await?);
    let url = engine.url();
    say(&format!("Listening on {url}"))?;
    note(&format!(
        "In another terminal:\n  export AWS_ENDPOINT_URL={url} AWS_REGION=us-east-1 AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test"
    ));
    stop.cancelled().await;
    Ok(())
}

pub async fn follow(global: &Global, read_cap: Option<Rate>, level: tracing::Level) -> Result<()> {
    start_logging(level, io::stderr);
    let (stop, runner) = (stop_signal()?, global.runner(read_cap).await?);
    let store = &runner.processor.store;
    let table = store.base_table().await?;
    let waiting = if store.catalog.get().await?.source.is_none() { ", from the first `xgsi apply` on" } else { "" };
    note(&format!("Keeping the indexes of {}{waiting}. Ctrl-C stops.", table.table_name));
    runner.run(&stop).await;
    note("Stopped; the next run goes on from here.");
    Ok(())
}

pub async fn serve(global: &Global, port: u16, allow_stale: bool) -> Result<()> {
    let endpoint = Endpoint { reader: global.reader().await?, table: global.table_name()?, allow_stale };
    let (stop, listener) = (stop_signal()?, listen(port).await?);
    say(&format!("Listening on http://{}", listener.local_addr()?))?;
    endpoint.serve(listener, stop).await;
    Ok(())
}
