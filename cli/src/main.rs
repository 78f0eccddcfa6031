//! The `xgsi` command.

fn main() -> std::process::ExitCode {
    xgsi::main()
}
