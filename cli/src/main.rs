//! The `xgsi` command.

/// Takes about a tenth off a backfill's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    xgsi::main()
}
