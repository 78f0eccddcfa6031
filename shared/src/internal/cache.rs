//! Reads the catalog, and keeps it for a while.

use std::{sync::Arc, time::Duration};

use tokio::sync::Mutex;
use xgsi_core::{
    catalog::{Catalog, DEFINITIONS, INDEXES},
    fault::Fault,
};

use super::{Control, Deadline};

/// Gives a catalog that is never older than its own [`Catalog::window`], which backfill relies on.
pub struct CatalogCache {
    control: Control,
    cached: Mutex<Option<(Arc<Catalog>, Deadline)>>,
}

impl CatalogCache {
    /// An empty cache.
    pub fn new(control: Control) -> Self {
        Self { control, cached: Mutex::default() }
    }

    /// The catalog.
    pub async fn get(&self) -> Result<Arc<Catalog>, Fault> {
        self.get_unless(|_| false).await
    }

    /// A catalog that was read after this call began.
    pub async fn refresh(&self) -> Result<Arc<Catalog>, Fault> {
        self.get_unless(|_| true).await
    }

    /// The catalog, read anew if the cached one is `lacking`.
    pub async fn get_unless(&self, lacking: impl Fn(&Catalog) -> bool) -> Result<Arc<Catalog>, Fault> {
        let clock = &self.control.api.clock;
        let mut cached = self.cached.lock().await;
        if let Some((catalog, _)) = cached.as_ref().filter(|(it, expiry)| !clock.has_passed(*expiry) && !lacking(it)) {
            return Ok(catalog.clone());
        }
        let (control, asked, read_at) = (&self.control, clock.after(Duration::ZERO), clock.now());
        let (definitions, states) = futures::try_join!(control.rows(DEFINITIONS), control.rows(INDEXES))?;
        let catalog = Arc::new(Catalog::from_rows(&control.base, &definitions, &states, read_at)?);
        *cached = Some((catalog.clone(), asked.later_by(catalog.window())));
        Ok(catalog)
    }
}
