//! The server's side of TLS, or its refusal in a build without the `tls` feature.

use std::path::PathBuf;

pub use imp::Acceptor;

/// The PEM files of a certificate chain and its private key.
#[cfg_attr(not(feature = "tls"), expect(dead_code, reason = "refused before it is read"))]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[cfg(feature = "tls")]
mod imp {
    use std::{io, path::Path, sync::Arc};

    use tokio::net::TcpStream;
    use tokio_rustls::{
        TlsAcceptor,
        rustls::{
            ServerConfig,
            crypto::ring,
            pki_types::{
                CertificateDer, PrivateKeyDer,
                pem::{self, PemObject},
            },
        },
        server::TlsStream,
    };

    use super::Identity;
    use crate::error::{Error, Result};

    #[derive(Clone)]
    pub struct Acceptor(TlsAcceptor);

    impl Acceptor {
        pub fn new(Identity { certificate, key }: &Identity) -> Result<Self> {
            let chain = CertificateDer::pem_file_iter(certificate)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .and_then(
                    |all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) },
                )
                .map_err(|cause| unreadable("certificate", certificate, &cause))?;
            let private = PrivateKeyDer::from_pem_file(key)
                .map_err(|cause| unreadable("private key", key, &cause))?;
            #[allow(deprecated, reason = "the other provider would add a large C library")]
            let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
                .with_safe_default_protocol_versions()
                .and_then(|it| it.with_no_client_auth().with_single_cert(chain, private))
                .map_err(|cause| {
                    Error::invalid(format!(
                        "cannot use {} with {}: {cause}; give a certificate and its own key",
                        certificate.display(),
                        key.display()
                    ))
                })?;
            Ok(Self(Arc::new(config).into()))
        }

        pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
            self.0.accept(stream).await
        }
    }

    fn unreadable(what: &str, path: &Path, cause: &pem::Error) -> Error {
        let path = path.display();
        Error::invalid(format!("cannot read a {what} from {path}: {cause}; give a PEM file of one"))
    }
}

#[cfg(not(feature = "tls"))]
mod imp {
    use tokio::net::TcpStream;

    use super::Identity;
    use crate::error::{Error, Result};

    #[derive(Clone)]
    pub enum Acceptor {}

    impl Acceptor {
        pub fn new(_: &Identity) -> Result<Self> {
            Err(Error::invalid(
                "--tls-cert needs a taskward built with the `tls` feature; or put a proxy in \
                 front and give --behind-proxy",
            ))
        }

        pub async fn accept(&self, _: TcpStream) -> std::io::Result<TcpStream> {
            match *self {}
        }
    }
}
