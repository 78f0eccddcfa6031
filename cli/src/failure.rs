//! From an error to a message with its next step, and an exit code.

use std::{io, process::ExitCode};

use xgsi_core::{
    QueryError,
    definition::DefinitionError,
    fault::{Fault, FaultKind},
};

use crate::output::note;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
/// Verify left drift, or `status --check` found trouble.
pub const TROUBLE: u8 = 3;

/// The command line asks for something that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

fn fault_in(error: &anyhow::Error) -> Option<&Fault> {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(xgsi_processor::Error::Aws(fault)), _) | (_, Some(QueryError::Aws(fault))) => Some(fault),
        _ => error.downcast_ref(),
    }
}

fn advice(fault: &Fault) -> Option<&'static str> {
    Some(match fault.kind {
        FaultKind::Unsent if fault.message.contains("credentials") => {
            "no AWS credentials were found; sign in, give --profile, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        }
        FaultKind::Unsent => "check --endpoint-url and --region",
        FaultKind::Denied if fault.code.starts_with("AccessDenied") => {
            "these credentials may not do this; the operator and reader policies in infra/iam list what xgsi needs"
        }
        FaultKind::Denied => "AWS does not accept these credentials; sign in again, and check --profile and the clock",
        FaultKind::Unknown => "check the network, --endpoint-url and --region; running the command again is safe",
        FaultKind::Throttled => "lower --max-rcu or --max-wcu, or add capacity; running the command again resumes it",
        FaultKind::Missing => "check the table's name and the Region; `xgsi status` shows what xgsi expects to exist",
        _ => return None,
    })
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // Whoever was reading has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    note(&format!("error: {error:#}"));
    if let Some(advice) = fault_in(error).and_then(advice) {
        note(&format!("help: {advice}"));
    }
    let is_bad_query = matches!(error.downcast_ref(), Some(QueryError::Invalid(_)));
    ExitCode::from(if is_bad_query || error.is::<Usage>() || error.is::<DefinitionError>() {
        BAD_USAGE
    } else {
        FAILED
    })
}
