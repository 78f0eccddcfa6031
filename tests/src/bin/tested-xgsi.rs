//! The command line, for the end-to-end tests.

fn main() -> std::process::ExitCode {
    xgsi::main()
}
