//! The Lambda function. `docs/deploying.md` lists the variables that set it up.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    xgsi_processor::host::bootstrap()
}
