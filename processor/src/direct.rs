//! The function's way to AWS: the SDK's endpoint rules and signer over `hyper`, without the SDK's clients.
//!
//! A client sets up each request afresh, which costs more CPU than 25 entries do, and its code is
//! most of the memory that the function would use. It is needed for profiles and for credentials
//! that expire, and Lambda has neither: it sets the Region and the credentials in the environment.

use std::{env, error::Error, sync::Arc, time::SystemTime};

use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_sdk_dynamodb::config::ProvideCredentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_runtime_api::{box_error::BoxError, client::identity::Identity};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde::Deserialize;
use xgsi_shared::api::{Fault, FaultKind, Transport, sdk};

use crate::{
    connector::{Connector, Http},
    services::{SQS, STREAMS, Services},
};

/// A batch opens dozens of connections, whose buffers would each grow to half a megabyte.
const READ_BYTES: usize = 16 << 10;

/// An environment variable that is set, and not empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The URL that an SDK crate's own rules give, for the settings in the environment.
macro_rules! endpoint {
    ($sdk:ident, $region:expr, $own_variable:literal) => {{
        use $sdk::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
        let is_on = |name| variable(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let params = Params::builder()
            .region($region)
            .use_fips(is_on("AWS_USE_FIPS_ENDPOINT"))
            .use_dual_stack(is_on("AWS_USE_DUALSTACK_ENDPOINT"))
            .set_endpoint(variable($own_variable).or(variable("AWS_ENDPOINT_URL")))
            .build()?;
        ResolveEndpoint::resolve_endpoint(&DefaultResolver::new(), &params).await?.url().to_owned()
    }};
}

/// What the three services have in common.
struct Caller {
    http: Http,
    identity: Identity,
    region: String,
}

struct Direct {
    caller: Arc<Caller>,
    url: String,
    signing_name: &'static str,
    /// The first half of the `X-Amz-Target` header.
    service: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    /// Such as `com.amazonaws.dynamodb.v20120810#ThrottlingException`.
    #[serde(rename = "__type")]
    kind: String,
    #[serde(alias = "Message")]
    message: String,
}

impl Services {
    /// The real services, as a Lambda's environment describes them.
    pub async fn in_lambda(connector: &Connector) -> Result<Self, BoxError> {
        let region = variable("AWS_REGION").ok_or("set AWS_REGION")?;
        let identity = EnvironmentVariableCredentialsProvider::new().provide_credentials().await?.into();
        let http = connector.client(READ_BYTES);
        let (caller, region) = (Arc::new(Caller { http, identity, region: region.clone() }), &region);
        let api = |url, signing_name, service| sdk::api(Direct { caller: caller.clone(), url, signing_name, service });
        Ok(Self {
            dynamo: api(endpoint!(aws_sdk_dynamodb, region, "AWS_ENDPOINT_URL_DYNAMODB"), "dynamodb", sdk::DYNAMODB),
            streams: api(
                endpoint!(aws_sdk_dynamodbstreams, region, "AWS_ENDPOINT_URL_DYNAMODB_STREAMS"),
                "dynamodb",
                STREAMS,
            ),
            sqs: api(endpoint!(aws_sdk_sqs, region, "AWS_ENDPOINT_URL_SQS"), "sqs", SQS),
        })
    }
}

impl Direct {
    fn signed(&self, operation: &str, body: Bytes) -> Result<http::Request<Full<Bytes>>, BoxError> {
        let params = SigningParams::builder().identity(&self.caller.identity).region(&self.caller.region);
        let params =
            params.name(self.signing_name).time(SystemTime::now()).settings(SigningSettings::default()).build()?;
        let target = format!("{}.{operation}", self.service);
        let headers = [("content-type", "application/x-amz-json-1.0"), ("x-amz-target", &target)];
        let signable = SignableRequest::new("POST", &self.url, headers.into_iter(), SignableBody::Bytes(&body))?;
        let (instructions, _) = sign(signable, &params.into())?.into_parts();
        let request =
            headers.into_iter().fold(http::Request::post(&self.url), |it, (name, value)| it.header(name, value));
        let mut request = request.body(Full::new(body))?;
        instructions.apply_to_request_http1x(&mut request);
        Ok(request)
    }
}

#[async_trait::async_trait]
impl Transport for Direct {
    async fn send(&self, operation: &'static str, body: Bytes) -> Result<Bytes, Fault> {
        let lost = |error: &(dyn Error + 'static)| Fault::caused_by(FaultKind::Unknown, operation, error);
        let request =
            self.signed(operation, body).map_err(|error| Fault::caused_by(FaultKind::Unsent, operation, &*error))?;
        let response = self.caller.http.request(request).await.map_err(|error| lost(&error))?;
        let status = response.status();
        let body = response.into_body().collect().await.map_err(|error| lost(&error))?.to_bytes();
        if status.is_success() {
            return Ok(body);
        }
        let ErrorBody { kind, message } = serde_json::from_slice(&body).unwrap_or_default();
        Err(Fault::answered(operation, status.as_u16(), kind.rsplit('#').next().unwrap_or_default(), &message))
    }
}
