//! The AWS SDK as a [`Transport`].
//!
//! The SDK finds the endpoint and the credentials, signs, sends and reads errors. Bodies go round
//! it: its `HashMap` of owned strings for every item costs more than all of xgsi's own work. An
//! [`Exchange`] swaps the real operation into a call that takes no input, and takes the answer out.

use std::sync::Arc;

use aws_sdk_dynamodb::config::{StalledStreamProtectionConfig, retry::RetryConfig};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{
            Intercept,
            context::{
                BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut,
                BeforeTransmitInterceptorContextRef,
            },
        },
        orchestrator::HttpResponse,
        result::SdkError,
        runtime_components::RuntimeComponents,
    },
};
use aws_smithy_types::{
    body::SdkBody, byte_stream::ByteStream, config_bag::ConfigBag, error::metadata::ProvideErrorMetadata,
};
use bytes::Bytes;
use parking_lot::Mutex;
use xgsi_core::fault::{Fault, FaultKind};

use super::{Api, SystemClock, Transport};

/// One request and its answer, as an interceptor on an SDK call.
#[derive(Clone, Debug)]
pub struct Exchange {
    service: &'static str,
    operation: &'static str,
    request: Bytes,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Debug, Default)]
struct Progress {
    sent: bool,
    answer: Option<SdkBody>,
}

impl Exchange {
    /// `service` is the first half of the `X-Amz-Target` header.
    pub fn new(service: &'static str, operation: &'static str, request: Bytes) -> Self {
        Self { service, operation, request, progress: Arc::default() }
    }

    /// The answer, given how the SDK call ended.
    pub async fn finish<T, E>(self, result: Result<T, SdkError<E, HttpResponse>>) -> Result<Bytes, Fault>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let Progress { sent, answer } = std::mem::take(&mut *self.progress.lock());
        let kind = if sent { FaultKind::Unknown } else { FaultKind::Unsent };
        let broken = |error: &(dyn std::error::Error + 'static)| Fault::caused_by(kind, self.operation, error);
        match result {
            Ok(_) => {}
            Err(SdkError::ServiceError(error)) => {
                let (code, message) = (error.err().code().unwrap_or("HTTP error"), error.err().message());
                let status = error.raw().status().as_u16();
                let fault = Fault::answered(self.operation, status, code, message.unwrap_or(&status.to_string()));
                return Err(Fault {
                    request_id: error.raw().headers().get("x-amzn-requestid").map(Into::into),
                    ..fault.with_reasons(error.raw().body().bytes().unwrap_or_default())
                });
            }
            Err(error) => return Err(broken(&error)),
        }
        let body = ByteStream::new(answer.unwrap_or_else(SdkBody::empty)).collect().await;
        body.map(|body| body.into_bytes()).map_err(|error| broken(&error))
    }
}

impl Intercept for Exchange {
    fn name(&self) -> &'static str {
        "xgsi"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        request.headers_mut().insert("x-amz-target", format!("{}.{}", self.service, self.operation));
        request.headers_mut().insert("content-length", self.request.len().to_string());
        *request.body_mut() = SdkBody::from(self.request.clone());
        Ok(())
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.progress.lock().sent = true;
        Ok(())
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response_mut();
        if response.status().is_success() {
            self.progress.lock().answer = Some(std::mem::replace(response.body_mut(), SdkBody::from("{}")));
        }
        Ok(())
    }
}

/// Defines `$name`, a [`Transport`] over an SDK crate's client that rides on the operation `$carrier`.
/// The SDK's own retries are off, since only the protocol knows when a write may still be sent.
#[doc(hidden)]
#[macro_export]
macro_rules! sdk_transport {
    ($name:ident, $sdk:ident, $carrier:ident, $service:expr) => {
        struct $name($sdk::Client);

        impl $name {
            fn new(config: $sdk::config::Builder) -> Self {
                let (retries, stalls) = $crate::internal::sdk::single_attempt();
                let config = config.retry_config(retries).stalled_stream_protection(stalls).build();
                Self($sdk::Client::from_conf(config))
            }
        }

        #[async_trait::async_trait]
        impl $crate::internal::Transport for $name {
            async fn send(&self, operation: &'static str, body: bytes::Bytes) -> Result<bytes::Bytes, $crate::Fault> {
                let exchange = $crate::internal::sdk::Exchange::new($service, operation, body);
                let result = self.0.$carrier().customize().interceptor(exchange.clone()).send().await;
                exchange.finish(result).await
            }
        }
    };
}

#[doc(hidden)]
pub fn single_attempt() -> (RetryConfig, StalledStreamProtectionConfig) {
    (RetryConfig::disabled(), StalledStreamProtectionConfig::disabled())
}

/// A service on the machine's own clock.
pub fn api(transport: impl Transport + 'static) -> Api {
    Api::new(Arc::new(transport), Arc::new(SystemClock))
}

sdk_transport!(DynamoDb, aws_sdk_dynamodb, list_tables, "DynamoDB_20120810");

/// DynamoDB, reached as this configuration says.
pub fn dynamo(config: aws_sdk_dynamodb::config::Builder) -> Api {
    api(dynamo_transport(config))
}

/// The transport under [`dynamo`]. Unless the configuration names an HTTP client, each has connections of its own.
pub fn dynamo_transport(config: aws_sdk_dynamodb::config::Builder) -> impl Transport {
    DynamoDb::new(config)
}
