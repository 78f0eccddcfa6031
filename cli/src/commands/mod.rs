//! One module for each command, or pair of commands.

mod apply;
mod backfill;
mod bill;
mod demo;
mod generations;
pub mod init;
mod inspect;
mod plan;
mod query;
mod services;
mod status;
mod total;
mod validate;
mod verify;

use std::{io::Write, process::ExitCode};

use anyhow::{Result, ensure};
use clap::CommandFactory;
use xgsi_processor::job::Work;

use crate::{
    args::{Arguments, Command, Global},
    failure::Usage,
};

pub async fn run(command: Command, global: Global) -> Result<ExitCode> {
    if let Command::Apply { scan, .. } | Command::Verify { scan, .. } | Command::Backfill { scan, .. } = &command {
        ensure!(!scan.no_wait || scan.options().on_lambda, Usage("--no-wait needs --on lambda".into()));
    }
    let global = &global;
    match command {
        Command::Status { check, wait, timeout } => return status::run(global, check, wait, timeout).await,
        Command::Verify { index, repair, sample, scan } => {
            let work = Work::Verify { repair, sample: sample.map(|items| items as u64) };
            return verify::run(global, index.as_deref(), work, &scan).await;
        }
        Command::Demo => demo::run().await?,
        Command::Dev { port, data } => services::dev(port, data.as_deref()).await?,
        Command::Run { max_rcu, log } => services::follow(global, max_rcu, log).await?,
        Command::Serve { port, allow_stale } => services::serve(global, port, allow_stale).await?,
        Command::Init => init::run(global).await?,
        Command::Validate { items } => validate::run(global, items.as_deref())?,
        Command::Plan { sample, check, rate, settle, rates } => {
            return plan::run(global, sample, check, rate, &settle, &rates).await;
        }
        Command::Apply { yes, no_activate, settle, scan } => {
            apply::run(global, yes, !no_activate, &settle, &scan).await?
        }
        Command::Query(arguments) => query::run(global, &arguments).await?,
        Command::Total { keys, by_bucket } => total::run(global, &keys, by_bucket).await?,
        Command::Inspect { key } => inspect::run(global, &key).await?,
        Command::Backfill { index, into_gsi: None, scan, .. } => backfill::rescan(global, &index, &scan).await?,
        Command::Backfill { index, into_gsi: Some(gsi), only_writer, yes, scan } => {
            backfill::into_gsi(global, &index, &gsi, only_writer, yes, &scan).await?
        }
        Command::Activate { index, generation } => generations::activate(global, index, generation).await?,
        Command::Drop { index, generation, yes } => generations::drop(global, &index, generation, yes).await?,
        Command::Pause => status::set_paused(global, true).await?,
        Command::Resume => status::set_paused(global, false).await?,
        Command::Completions { shell } => {
            // Generated into memory, since the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "xgsi", &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
