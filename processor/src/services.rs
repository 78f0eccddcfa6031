//! The AWS services that a processor talks to.

use aws_config::{BehaviorVersion, SdkConfig};
use xgsi_shared::{
    api::{Api, sdk},
    sdk_transport,
};

sdk_transport!(Streams, aws_sdk_dynamodbstreams, list_streams, "DynamoDBStreams_20120810");
sdk_transport!(Sqs, aws_sdk_sqs, list_queues, "AmazonSQS");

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
        Self { dynamo: sdk::dynamo(config.into()), streams: Streams::api(config.into()), sqs: Sqs::api(config.into()) }
    }
}
