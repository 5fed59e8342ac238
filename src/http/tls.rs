//! TLS for probes.

use std::sync::{Arc, LazyLock};

use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, ServerName, UnixTime},
    },
};

use super::{Failure, Url, client::Trust};

pub(super) async fn handshake(
    tcp: TcpStream,
    url: &Url,
    trust: Trust,
) -> Result<TlsStream<TcpStream>, Failure> {
    let name = ServerName::try_from(url.hostname()).map_err(failed)?;
    let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(failed)?;
    let builder = match trust {
        Trust::Any => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate))
        }
        Trust::System => builder.with_root_certificates(Arc::clone(&SYSTEM_ROOTS)),
    };
    let connector = TlsConnector::from(Arc::new(builder.with_no_client_auth()));
    connector.connect(name, tcp).await.map_err(|error| match Failure::from(&error) {
        Failure::Other(cause) => failed(cause),
        failure => failure,
    })
}

#[allow(deprecated, reason = "a probe carries no secret that needs post-quantum key exchange")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

fn failed(cause: impl std::fmt::Display) -> Failure {
    Failure::Other(format!("the TLS handshake failed: {cause}"))
}

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// Accepts a certificate without parsing it, since rustls rejects the old format of many
/// home-made ones.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _certificate: &CertificateDer,
        _intermediates: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _message: &[u8],
        _certificate: &CertificateDer,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _message: &[u8],
        _certificate: &CertificateDer,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
