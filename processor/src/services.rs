//! The AWS services that a processor talks to.

use std::sync::Arc;

use aws_config::{BehaviorVersion, SdkConfig};
use xgsi_shared::{
    api::{Api, sdk},
    sdk_transport,
};

use crate::bulk::WritesApart;

pub(crate) const STREAMS: &str = "DynamoDBStreams_20120810";
pub(crate) const SQS: &str = "AmazonSQS";

sdk_transport!(Streams, aws_sdk_dynamodbstreams, list_streams, STREAMS);
sdk_transport!(Sqs, aws_sdk_sqs, list_queues, SQS);

/// The SDK's defaults change with this, so it is pinned.
pub fn behavior_version() -> BehaviorVersion {
    BehaviorVersion::v2026_12_14()
}

/// Everything outside the process.
#[derive(Clone)]
pub struct Services {
    pub dynamo: Api,
    pub streams: Api,
    pub sqs: Api,
}

impl Services {
    /// The real services, through the SDK.
    pub fn new(config: &SdkConfig) -> Self {
        let dynamo = || Arc::new(sdk::dynamo_transport(config.into()));
        Self {
            dynamo: sdk::api(WritesApart { writes: dynamo(), others: dynamo() }),
            streams: sdk::api(Streams::new(config.into())),
            sqs: sdk::api(Sqs::new(config.into())),
        }
    }
}
