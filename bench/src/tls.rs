//! The sink behind TLS, and handlers that trust it.

use tempfile::NamedTempFile;
use tokio::process::Command;
use xgsi_tests::tls::Front;

use crate::rig::{Contender, Rig};

const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

pub struct SecureSink {
    front: Front,
    /// The system's and the front's, so that each contender reads as many as it would on Lambda.
    roots: NamedTempFile,
}

impl SecureSink {
    pub async fn of(rig: &Rig) -> Self {
        let (front, roots) = (Front::start(&rig.url).await, NamedTempFile::new().expect("a file"));
        let pem = [SYSTEM_ROOTS.as_ref(), front.certificate.path()].map(|path| std::fs::read(path).expect("roots"));
        std::fs::write(&roots, pem.concat()).expect("it is written");
        Self { front, roots }
    }

    pub fn handler(&self, contender: Contender) -> Command {
        let (roots, mut handler) = (self.roots.path(), contender.handler(&self.front.url));
        handler.envs([("SSL_CERT_FILE", roots), ("AWS_CA_BUNDLE", roots)]);
        handler.env("NODE_EXTRA_CA_CERTS", self.front.certificate.path());
        handler
    }
}
