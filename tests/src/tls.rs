//! A loopback server as AWS is reached: by a host name, over TLS, with an RSA certificate.

use std::{io::Write, sync::Arc};

use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256};
use tempfile::NamedTempFile;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs},
        pki_types::PrivateKeyDer,
    },
};

pub struct Front {
    pub url: String,
    /// Self-signed, as PEM.
    pub certificate: NamedTempFile,
}

async fn relay(client: TcpStream, acceptor: TlsAcceptor, upstream: String) -> std::io::Result<(u64, u64)> {
    client.set_nodelay(true)?;
    let mut client = acceptor.accept(client).await?;
    let mut upstream = TcpStream::connect(upstream).await?;
    upstream.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut upstream).await
}

impl Front {
    /// Puts TLS in front of the URL `upstream`, for as long as the runtime lives.
    pub async fn start(upstream: &str) -> Self {
        Self::with_groups(upstream, aws_lc_rs::DEFAULT_KX_GROUPS).await
    }

    /// A front that takes only these key exchanges.
    pub async fn with_groups(upstream: &str, groups: &[&'static dyn SupportedKxGroup]) -> Self {
        let key = KeyPair::generate_for(&PKCS_RSA_SHA256).expect("a key");
        let signed = CertificateParams::new(["localhost".to_owned()]).and_then(|params| params.self_signed(&key));
        let (signed, mut certificate) = (signed.expect("a certificate"), NamedTempFile::new().expect("a file"));
        certificate.write_all(signed.pem().as_bytes()).expect("it is written");

        let provider = Arc::new(CryptoProvider { kx_groups: groups.to_vec(), ..aws_lc_rs::default_provider() });
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = config.and_then(|it| it.with_no_client_auth().with_single_cert(vec![signed.into()], key));
        let acceptor = TlsAcceptor::from(Arc::new(config.expect("usable settings")));

        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("https://localhost:{}", listener.local_addr().expect("its address").port());
        let upstream = upstream.trim_start_matches("http://").to_owned();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, acceptor.clone(), upstream.clone()));
            }
        });
        Self { url, certificate }
    }
}
