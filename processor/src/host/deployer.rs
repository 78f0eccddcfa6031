//! Applies the definitions that a stack holds, as the handler behind the CDK construct's custom resource.
//!
//! It only starts builds, since CloudFormation would not wait for them, and it deletes nothing, even with its stack.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use xgsi_core::{Config, definition::parse_settle};

use crate::{
    Error,
    admin::{Operator, SAMPLE_ITEMS},
    job::Options,
    refuse,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    request_type: String,
    resource_properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    /// The file's name, for messages.
    file: String,
    /// Its bytes in base64, so that CloudFormation takes none of its braces for a reference.
    definitions: String,
    settle: Option<String>,
}

impl Properties {
    fn config(&self) -> Result<Config, String> {
        let bytes = BASE64_STANDARD.decode(&self.definitions).map_err(|_| "`Definitions` is not base64")?;
        let text = String::from_utf8(bytes).map_err(|_| "the definitions are not UTF-8; save them again as UTF-8")?;
        let config = Config::parse(&text, &self.file).map_err(|error| error.to_string())?;
        let settle = |text| parse_settle(text).ok_or("`settle` must be whole seconds, from 4 s to 15 minutes");
        Ok(Config { settle: self.settle.as_deref().map(settle).transpose()?.or(config.settle), ..config })
    }
}

/// Does for one of CloudFormation's requests what `xgsi apply --yes --on lambda --no-wait` does.
pub async fn deploy(operator: &Operator, request: &[u8]) -> Result<(), Error> {
    let request: Request = serde_json::from_slice(request)
        .or_else(|error| refuse(format!("this is not a request for xgsi's custom resource: {error}")))?;
    if request.request_type == "Delete" {
        return Ok(());
    }
    let config = request.resource_properties.config().or_else(refuse)?;
    let config = Config { table: operator.store.control.base.to_string(), ..config };
    let options = Options { on_lambda: true, ..Options::default() };
    operator.planner.plan(&config, SAMPLE_ITEMS, options).await?.check(true)?;
    for job in operator.publisher.apply(&config, true, options).await? {
        operator.jobs.dispatch(&job).await?;
    }
    Ok(())
}
