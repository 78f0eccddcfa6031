//! The function refuses to start on bad settings, and says which.

use std::process::Command;

#[test]
fn a_missing_or_bad_variable_is_named() {
    for (variables, named) in
        [(&[][..], "XGSI_TABLE"), (&[("XGSI_TABLE", "App"), ("XGSI_MAX_RCU", "lots")], "XGSI_MAX_RCU")]
    {
        let output = Command::new(env!("CARGO_BIN_EXE_xgsi-lambda"))
            .env_clear()
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(named), "{output:?}");
    }
}
