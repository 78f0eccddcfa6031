//! The function, for the end-to-end tests.

fn main() -> std::process::ExitCode {
    xgsi_processor::host::bootstrap()
}
