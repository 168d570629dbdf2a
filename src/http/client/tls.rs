//! Certificates and keys, for the client and for the gateway's server.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::base::text::without_bom;
use crate::base::{Context, Error, Result, files, variable};

const MAX_PEM_BYTES: u64 = 16 << 20;

/// The paths of the PEM files that configure TLS.
#[derive(Debug, Clone, Copy, Default)]
pub struct TlsFiles<'a> {
    pub ca_file: Option<&'a Path>,
    pub cert_file: Option<&'a Path>,
    pub key_file: Option<&'a Path>,
}

pub fn provider() -> Arc<CryptoProvider> {
    // Deprecated for its lack of post-quantum key exchange; SECURITY.md gives our reasons.
    #[allow(deprecated)]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A certificate chain and its key, checked to belong together.
pub fn load_identity(
    cert_file: &Path,
    key_file: &Path,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let chain = load_certificates(cert_file)?;
    let key = PrivateKeyDer::from_pem_slice(&read_pem(key_file)?)
        .map_err(|_| lacks(key_file, "unencrypted private key"))?;
    CertifiedKey::from_der(chain.clone(), key.clone_key(), &provider()).context(|| {
        format!("cannot use {} as the key of {}", key_file.display(), cert_file.display())
    })?;
    Ok((chain, key))
}

fn load_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read_pem(file)?;
    let found = CertificateDer::pem_slice_iter(&pem).collect::<std::result::Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| lacks(file, "certificate"))
}

fn read_pem(file: &Path) -> Result<Vec<u8>> {
    let pem = files::read_limited(file, MAX_PEM_BYTES).cannot("read", file)?;
    Ok(without_bom(&pem).to_vec())
}

fn lacks(file: &Path, what: &str) -> Error {
    Error::new(format!("{} holds no {what} in PEM form (-----BEGIN …)", file.display()))
}

/// The trusted root certificates. `SSL_CERT_FILE` replaces the bundled roots, as in other programs,
/// and `ca_file` adds to either.
pub(super) struct Trust {
    pub first: TlsConfig,
    /// The bundled roots are tried in a separate handshake, because ureq cannot combine them with
    /// others.
    pub fallback: Option<TlsConfig>,
}

impl Trust {
    pub fn load(files: TlsFiles<'_>) -> Result<Self> {
        let identity = client_identity(files)?;
        let trusting = |roots| {
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(provider())
                .client_cert(identity.clone())
                .root_certs(roots)
                .build()
        };
        let mut roots = files.ca_file.map(load_certificates).transpose()?.unwrap_or_default();
        let system_file = variable("SSL_CERT_FILE");
        if let Some(file) = &system_file {
            roots.extend(load_certificates(Path::new(file)).context(|| "SSL_CERT_FILE")?);
        }
        if roots.is_empty() {
            return Ok(Self { first: trusting(RootCerts::WebPki), fallback: None });
        }
        Ok(Self {
            first: trusting(RootCerts::new_with_certs(&for_ureq(&roots))),
            fallback: system_file.is_none().then(|| trusting(RootCerts::WebPki)),
        })
    }
}

fn client_identity(files: TlsFiles<'_>) -> Result<Option<ClientCert>> {
    match (files.cert_file, files.key_file) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(Error::new("`tls.keyFile` needs `tls.certFile` too")),
        (Some(cert_file), key_file) => {
            let key_file = key_file.unwrap_or(cert_file);
            // Check the pair first: ureq panics if the key does not match the certificate.
            let (chain, _) = load_identity(cert_file, key_file)?;
            let key = PrivateKey::from_pem(&read_pem(key_file)?).cannot("read", key_file)?;
            Ok(Some(ClientCert::new_with_certs(&for_ureq(&chain), key)))
        }
    }
}

fn for_ureq(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
