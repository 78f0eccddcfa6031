//! The sink as AWS is reached: by a host name, over TLS.

use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};
use xgsi_tests::sandbox::{Ran, Sandbox};

use crate::rig::{Contender, Rig, peer};

const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";
const CERTIFICATE: &str = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=sink \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";

pub struct Front {
    pub url: String,
    sandbox: Sandbox,
    _killed_when_dropped: Child,
}

impl Front {
    pub async fn of(rig: &Rig) -> Self {
        let sandbox = Sandbox::on(&rig.url, "App");
        let [key, certificate, roots] =
            ["key.pem", "cert.pem", "roots.pem"].map(|name| sandbox.folder.path().join(name));
        Ran::of(Command::new("openssl").args(CERTIFICATE.split_whitespace()).current_dir(&sandbox.folder))
            .await
            .exits(0);
        let pem = [SYSTEM_ROOTS.as_ref(), certificate.as_path()]
            .map(|path| std::fs::read_to_string(path).expect("certificates"));
        std::fs::write(&roots, pem.concat()).expect("it is written");
        let mut command = peer("node", "tls.js", &rig.url);
        command.args([&key, &certificate]).args(rig.url.rsplit(':').next()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("Node starts");
        let mut lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        let port = lines.next_line().await.expect("a line").expect("a port");
        Self { url: format!("https://localhost:{port}"), sandbox, _killed_when_dropped: process }
    }

    /// A handler for `url` that trusts this front, and reads as many roots as it would on Lambda.
    pub fn handler(&self, contender: Contender, url: &str) -> Command {
        let [certificate, roots] = ["cert.pem", "roots.pem"].map(|name| self.sandbox.folder.path().join(name));
        let mut handler = contender.handler(url);
        handler.envs([("SSL_CERT_FILE", &roots), ("AWS_CA_BUNDLE", &roots), ("NODE_EXTRA_CA_CERTS", &certificate)]);
        handler
    }
}
