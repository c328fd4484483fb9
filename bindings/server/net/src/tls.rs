//! The server's certificate.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Reads a chain of certificates and its private key from PEM files, which may be one file.
pub fn load_tls(chain_path: &Path, key_path: &Path) -> io::Result<Arc<ServerConfig>> {
    let failed = |what: &str, path: &Path, cause: &dyn Display| {
        io::Error::other(format!("cannot use the TLS {what} in {}: {cause}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(chain_path)
        .and_then(Iterator::collect)
        .map_err(|cause| failed("certificate", chain_path, &cause))?;
    // The parser's own messages can quote the key.
    let pem = std::fs::read(key_path).map_err(|cause| failed("key", key_path, &cause))?;
    let key = PrivateKeyDer::from_pem_slice(&pem)
        .map_err(|_| failed("key", key_path, &"it holds no unencrypted private key in PEM"))?;
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds in a fraction of aws-lc's time"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    config.map(Arc::new).map_err(|cause| failed("certificate and key", chain_path, &cause))
}
