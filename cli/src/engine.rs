//! The embedded DynamoDB-compatible engine, served on loopback.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use aws_config::{Region, SdkConfig};
use aws_sdk_dynamodb::config::{Credentials, SharedCredentialsProvider};
use dynoxide::{Database, storage::Storage};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Without these, each write to a streamed table reads the whole stream.
const STREAM_INDEXES: &str = "
    CREATE INDEX IF NOT EXISTS xgsi_by_table ON _stream_records (table_name, CAST(sequence_number AS INTEGER));
    CREATE INDEX IF NOT EXISTS xgsi_by_shard ON _stream_records (table_name, shard_id, CAST(sequence_number AS INTEGER));
";

/// The engine would give a table that is made again its old stream's records.
const STREAM_CLEANUP: &str = "
    CREATE TRIGGER IF NOT EXISTS xgsi_drop_stream AFTER DELETE ON _tables
    BEGIN DELETE FROM _stream_records WHERE table_name = OLD.table_name; END;
";

/// A running engine. It stops when dropped.
pub struct Engine {
    address: SocketAddr,
    _stop: DropGuard,
}

impl Engine {
    /// Starts one on `port`, or on a free port for 0. Without a file, its tables are in memory.
    pub async fn start(port: u16, file: Option<&str>) -> Result<Self> {
        let memory = format!("file:xgsi-{:x}?mode=memory&cache=shared", fastrand::u64(..));
        let path = file.unwrap_or(&memory);
        let storage = Storage::new(path).with_context(|| format!("cannot open {path} as a database"))?;
        storage.conn().execute_batch(STREAM_INDEXES)?;
        storage.conn().execute_batch(STREAM_CLEANUP)?;
        // Opened while `storage` still is, since a database in memory ends with its last connection.
        let database = Database::new(path)?;
        let (listener, stop) = (listen(port).await?, CancellationToken::new());
        let address = listener.local_addr()?;
        tokio::spawn(dynoxide::server::serve_with_shutdown(listener, database, stop.clone().cancelled_owned()));
        Ok(Self { address, _stop: stop.drop_guard() })
    }

    /// Its endpoint.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

/// Settings for an emulator at `url`. They take nothing from the environment, not even a proxy.
pub fn emulator_config(url: &str) -> SdkConfig {
    SdkConfig::builder()
        .behavior_version(xgsi_processor::aws::behavior_version())
        .endpoint_url(url)
        .region(Region::from_static("us-east-1"))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "emulator")))
        .http_client(aws_smithy_http_client::Builder::new().build_http())
        .build()
}

/// Listens on loopback alone.
pub(crate) async fn listen(port: u16) -> Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))
}
