//! The AWS services that a processor talks to.

use std::sync::Arc;

use aws_config::{BehaviorVersion, SdkConfig};
use xgsi_shared::{
    internal::{Api, sdk},
    sdk_transport,
};

use super::bulk::WritesApart;

sdk_transport!(StreamsSdk, aws_sdk_dynamodbstreams, list_streams, "DynamoDBStreams_20120810");
sdk_transport!(SqsSdk, aws_sdk_sqs, list_queues, "AmazonSQS");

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
    /// The real services, for a process that has threads to spare.
    pub fn new(config: &SdkConfig) -> Self {
        let dynamo = || Arc::new(sdk::dynamo_transport(config.into()));
        Self::with_dynamo(sdk::api(WritesApart { writes: dynamo(), others: dynamo() }), config)
    }

    /// The real services, with no task spawned for any request.
    pub fn on_one_thread(config: &SdkConfig) -> Self {
        Self::with_dynamo(sdk::dynamo(config.into()), config)
    }

    fn with_dynamo(dynamo: Api, config: &SdkConfig) -> Self {
        Self { dynamo, streams: sdk::api(StreamsSdk::new(config.into())), sqs: sdk::api(SqsSdk::new(config.into())) }
    }
}
