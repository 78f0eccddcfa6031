//! What works with no emulator and no settings at all.

use std::process::Command;

use xgsi_tests::sandbox::binary;

fn xgsi(arguments: &[&str]) -> String {
    let output = Command::new(binary("xgsi")).args(arguments).env_clear().output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_demo_answers_each_question() {
    let output = xgsi(&["demo"]);
    let answers = output.split("$ xgsi query").skip(1).map(|answer| {
        let rows = answer.lines().skip(2).take_while(|line| !line.is_empty());
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace().take(2)).join("/"))).join(" ")
    });
    let expected = [
        "USER#1/PROFILE",
        "USER#1/ORDER#1001 USER#1/ORDER#1002 USER#2/ORDER#1004 USER#2/ORDER#1005",
        "USER#1/ORDER#1002 USER#2/ORDER#1004",
        "PRODUCT#1/DETAILS PRODUCT#3/DETAILS",
        "USER#1/ORDER#1002 USER#1/ORDER#1003",
        "USER#2/ORDER#1004 USER#2/ORDER#1005",
        "USER#1/ORDER#1006 USER#2/ORDER#1004",
    ];
    assert_eq!(Vec::from_iter(answers), expected);
}

#[test]
fn help_has_examples_and_completions_have_the_options() {
    assert!(xgsi(&["query", "--help"]).contains("xgsi query Lookup --pk"));
    assert!(xgsi(&["completions", "bash"]).contains("--begins-with"));
}

#[test]
fn the_function_names_a_missing_or_bad_variable() {
    for (variables, named) in
        [(&[][..], "XGSI_TABLE"), (&[("XGSI_TABLE", "App"), ("XGSI_MAX_RCU", "lots")], "XGSI_MAX_RCU")]
    {
        let output = Command::new(binary("xgsi-lambda")).env_clear().envs(variables.iter().copied()).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(named), "{output:?}");
    }
}
