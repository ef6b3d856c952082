//! Hosts know each other by certificates from the cell's own authority. No name is ever looked up in reverse.

use std::fs;
use std::io;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, PKCS_ED25519,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::Cell;
use crate::manifest::{at, replace};

const MASTER: &str = "master.gridmill";
const AUTHORITY_CERTIFICATE: &str = "authority.pem";
const AUTHORITY_KEY: &str = "authority.key";

/// Whoever can read the authority's key is trusted with the whole cell.
pub struct Authority {
    roots: Arc<RootCertStore>,
    issuer: Issuer<'static, KeyPair>,
}

#[allow(deprecated, reason = "ring builds with a C compiler alone; it lacks only post-quantum key exchange")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Gridmill cell");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params
}

fn certified_name(host: &str) -> String {
    format!("{host}.host.gridmill")
}

pub fn master_name() -> io::Result<ServerName<'static>> {
    ServerName::try_from(MASTER).map_err(io::Error::other)
}

/// Whether a certificate, which TLS has traced to the authority, is that of `host`.
pub fn certifies(certificate: &CertificateDer, host: &str) -> bool {
    let (Ok(parsed), Ok(name)) = (ParsedCertificate::try_from(certificate), ServerName::try_from(certified_name(host)))
    else {
        return false;
    };
    crate::cell::short_host_name(host) == host && rustls::client::verify_server_name(&parsed, &name).is_ok()
}

impl Authority {
    pub fn create(cell: &Cell) -> io::Result<()> {
        let key = KeyPair::generate_for(&PKCS_ED25519).map_err(io::Error::other)?;
        let certificate = authority_params().self_signed(&key).map_err(io::Error::other)?;
        replace(&cell.private().join(AUTHORITY_KEY), key.serialize_pem().as_bytes(), 0o600)?;
        replace(&cell.root().join(AUTHORITY_CERTIFICATE), certificate.pem().as_bytes(), 0o644)
    }

    pub fn load(cell: &Cell) -> io::Result<Self> {
        let (key_path, certificate_path) =
            (cell.private().join(AUTHORITY_KEY), cell.root().join(AUTHORITY_CERTIFICATE));
        let key = fs::read_to_string(&key_path)
            .and_then(|pem| KeyPair::from_pem(&pem).map_err(io::Error::other))
            .map_err(|error| at(&key_path, error))?;
        let certificate = CertificateDer::from_pem_file(&certificate_path)
            .map_err(|error| at(&certificate_path, io::Error::other(error)))?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate).map_err(io::Error::other)?;
        Ok(Self { roots: Arc::new(roots), issuer: Issuer::new(authority_params(), key) })
    }

    /// The key is made for this process, and never written down.
    fn issue(
        &self,
        name: String,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), rcgen::Error> {
        let (key, mut params) = (KeyPair::generate_for(&PKCS_ED25519)?, CertificateParams::new([name])?);
        params.extended_key_usages.push(purpose);
        Ok((vec![params.signed_by(&key, &self.issuer)?.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into()))
    }

    pub fn master_tls(&self) -> io::Result<ServerConfig> {
        let (chain, key) = self.issue(MASTER.into(), ExtendedKeyUsagePurpose::ServerAuth).map_err(io::Error::other)?;
        let hosts = WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider())
            .build()
            .map_err(io::Error::other)?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?;
        builder.with_client_cert_verifier(hosts).with_single_cert(chain, key).map_err(io::Error::other)
    }

    pub fn host_tls(&self, host: &str) -> io::Result<ClientConfig> {
        let (chain, key) =
            self.issue(certified_name(host), ExtendedKeyUsagePurpose::ClientAuth).map_err(io::Error::other)?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?;
        builder.with_root_certificates(self.roots.clone()).with_client_auth_cert(chain, key).map_err(io::Error::other)
    }
}
