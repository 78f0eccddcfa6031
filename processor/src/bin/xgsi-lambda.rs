//! The Lambda function. `docs/deploying.md` lists the variables that set it up.

fn main() -> std::process::ExitCode {
    xgsi_processor::host::bootstrap()
}
