//! Spans of time that several parts rely on, and waiting one out.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// How often the templates run a Lambda's watchdog.
pub const SCHEDULE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
/// The templates keep messages for 14 days.
pub const QUEUE_RETENTION: Duration = Duration::from_secs(13 * 24 * 3600);
/// More than any two clocks can differ while AWS still accepts their signatures.
pub const CLOCK_MARGIN: Duration = Duration::from_secs(20 * 60);
/// How often the catalog's own signs of life are renewed.
pub const TOUCH_INTERVAL: Duration = Duration::from_secs(60);
/// The signs of life can trail by this much in a healthy deployment.
pub const SIGN_SLACK: Duration = Duration::from_secs(180);

/// Sleeps, but not past a stop. Tells whether the whole span passed.
pub async fn pause(stop: &CancellationToken, span: Duration) -> bool {
    stop.run_until_cancelled(tokio::time::sleep(span)).await.is_some()
}
