//! What a process has used, as Linux reports it.

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::process::{Child, Command};

/// CPU seconds so far, over all threads.
pub fn cpu(process: &Child) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id().expect("it is running"))).expect("its threads");
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    threads.flatten().filter_map(nanoseconds).sum::<f64>() / 1e9
}

/// Peak resident memory in MB; 0 once the process has ended.
pub fn peak_memory(process: &Child) -> f64 {
    let status = process.id().and_then(|id| fs::read_to_string(format!("/proc/{id}/status")).ok()).unwrap_or_default();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok())
        .unwrap_or(0.0)
        / 1024.0
}

/// Runs a command that must succeed. Gives its seconds, and its peak memory as last seen.
pub async fn measure(command: &mut Command) -> (f64, f64) {
    let (began, mut memory) = (Instant::now(), 0.0_f64);
    let mut process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("it starts");
    loop {
        match tokio::time::timeout(Duration::from_millis(20), process.wait()).await {
            Ok(status) if status.as_ref().is_ok_and(|status| status.success()) => {
                return (began.elapsed().as_secs_f64(), memory);
            }
            Ok(status) => panic!("{:?} ended with {status:?}", command.as_std()),
            Err(_) => memory = memory.max(peak_memory(&process)),
        }
    }
}
