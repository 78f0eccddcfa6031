//! The `xgsi` command line, and the embedded engine that it and the tests run on.
//!
//! Applications that read indexes depend on `xgsi-shared`, not on this crate.

mod args;
mod commands;
mod context;
pub mod engine;
mod failure;
mod items;
mod output;
mod progress;
mod serve;
mod values;

use std::process::ExitCode;

use clap::Parser;

pub use self::commands::init::twin_of;

/// Runs the command that the process's arguments name.
#[tokio::main]
pub async fn main() -> ExitCode {
    let args::Arguments { global, command } = Parser::parse();
    commands::run(command, global).await.unwrap_or_else(|error| failure::report(&error))
}
