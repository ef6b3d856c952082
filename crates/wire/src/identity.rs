//! Hosts know each other by certificates from the cell's own authority. No name is ever looked up in reverse.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use cell::Cell;
use cell::files::{at, replace};
use model::credential::SHARED;
use model::{Name, Span, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, PKCS_ED25519,
    PublicKeyData,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsConnector;

use crate::link::Greeting;

const MASTER: &str = "master.gridmill";
pub const AUTHORITY_CERTIFICATE: &str = "authority.pem";
pub const AUTHORITY_KEY: &str = "private/authority.key";
/// How long a joined host may be switched off without having to join again.
const VALIDITY: Span = Span::from_seconds(396 * 86_400);
const RENEWAL: Span = Span::from_seconds(30 * 86_400);
const ED25519_KEY_BYTES: usize = 32;

/// Whoever can read the authority's key is trusted with the whole cell.
pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

/// The authority's word that a key is a host's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostCertificate {
    pub serial: u64,
    pub pem: String,
    pub renew_after: Timestamp,
}

/// All that a host needs to call the master.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostIdentity {
    pub host: Name,
    pub key: String,
    pub certificate: HostCertificate,
    pub authority: String,
}

#[allow(deprecated, reason = "ring builds with a C compiler alone; it lacks only post-quantum key exchange")]
pub fn provider_for_all() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Between Gridmill's own processes. Offered P-384 too, they would agree on that, at twice the cost of a handshake.
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider { kx_groups: vec![rustls::crypto::ring::kx_group::X25519], ..provider_for_all() })
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Gridmill cell");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params
}

fn certified_name(host: &str, serial: u64) -> String {
    format!("s{serial:x}.{host}.host.gridmill")
}

pub fn master_name() -> io::Result<ServerName<'static>> {
    ServerName::try_from(MASTER).map_err(io::Error::other)
}

/// The public key in a certificate that TLS has traced to the authority, if it is this host's and has this serial.
pub fn certified_key(certificate: &CertificateDer, host: &str, serial: u64) -> Option<Vec<u8>> {
    if model::config::short_host_name(host) != host {
        return None;
    }
    let parsed = ParsedCertificate::try_from(certificate).ok()?;
    rustls::client::verify_server_name(&parsed, &ServerName::try_from(certified_name(host, serial)).ok()?).ok()?;
    // The authority certifies Ed25519 keys alone, whose description ends with the key.
    parsed.subject_public_key_info().last_chunk::<ED25519_KEY_BYTES>().map(Vec::from)
}

/// The serial of a joined host's certificates follows from its key, so that a renewal keeps it.
pub fn serial_of(public_key: &[u8]) -> u64 {
    let hash = ring::digest::digest(&ring::digest::SHA256, public_key);
    hash.as_ref()[..8].iter().fold(0, |serial, &byte| serial << 8 | u64::from(byte)).max(SHARED + 1)
}

/// The private key as PEM, and the public one.
pub fn new_key() -> io::Result<(String, Vec<u8>)> {
    let key = KeyPair::generate_for(&PKCS_ED25519).map_err(io::Error::other)?;
    Ok((key.serialize_pem(), key.public_key_raw().into()))
}

struct PublicKey<'a>(&'a [u8]);

impl PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &PKCS_ED25519
    }
}

fn certificate(pem: &str) -> io::Result<CertificateDer<'static>> {
    CertificateDer::from_pem_slice(pem.as_bytes()).map_err(io::Error::other)
}

fn private_key(pem: &str) -> io::Result<PrivateKeyDer<'static>> {
    Ok(PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).map_err(io::Error::other)?.into())
}

fn roots(pem: &str) -> io::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate(pem)?).map_err(io::Error::other)?;
    Ok(Arc::new(roots))
}

impl Authority {
    pub fn create(cell: &Cell) -> io::Result<()> {
        let key = KeyPair::generate_for(&PKCS_ED25519).map_err(io::Error::other)?;
        let certificate = authority_params().self_signed(&key).map_err(io::Error::other)?;
        Self::save(cell, &key.serialize_pem(), &certificate.pem())
    }

    /// Both are PEM.
    pub fn save(cell: &Cell, key: &str, certificate: &str) -> io::Result<()> {
        replace(&cell.root().join(AUTHORITY_KEY), key.as_bytes(), 0o600)?;
        replace(&cell.root().join(AUTHORITY_CERTIFICATE), certificate.as_bytes(), 0o644)
    }

    /// As PEM, for a standby that joins.
    pub fn secret_key(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    pub fn load(cell: &Cell) -> io::Result<Self> {
        let key_path = cell.root().join(AUTHORITY_KEY);
        let path = cell.root().join(AUTHORITY_CERTIFICATE);
        let key = fs::read_to_string(&key_path)
            .and_then(|pem| KeyPair::from_pem(&pem).map_err(io::Error::other))
            .map_err(|error| at(&key_path, error))?;
        let certificate = fs::read_to_string(&path).map_err(|error| at(&path, error))?;
        Ok(Self { certificate, issuer: Issuer::new(authority_params(), key) })
    }

    /// Without an end, it is for a key that never leaves memory, or whose use the cluster limits itself.
    fn sign(&self, name: String, key: &[u8], end: Option<Timestamp>) -> io::Result<String> {
        let is_master = name == MASTER;
        let mut params = CertificateParams::new([name]).map_err(io::Error::other)?;
        let purpose = if is_master { ExtendedKeyUsagePurpose::ServerAuth } else { ExtendedKeyUsagePurpose::ClientAuth };
        params.extended_key_usages.push(purpose);
        if let Some(end) = end {
            params.not_after = rcgen::date_time_ymd(1970, 1, 1) + (end - Timestamp(0)).duration();
        }
        Ok(params.signed_by(&PublicKey(key), &self.issuer).map_err(io::Error::other)?.pem())
    }

    /// For a key that a joined host keeps on its disk.
    pub fn certify(&self, host: &str, key: &[u8], now: Timestamp) -> io::Result<HostCertificate> {
        if key.len() != ED25519_KEY_BYTES {
            return Err(io::Error::other("the key is not an Ed25519 key"));
        }
        let serial = serial_of(key);
        let pem = self.sign(certified_name(host, serial), key, Some(now + VALIDITY))?;
        Ok(HostCertificate { serial, pem, renew_after: now + RENEWAL })
    }

    /// With a new key.
    pub fn identity(&self, host: &str, serial: u64) -> io::Result<HostIdentity> {
        let (key, public) = new_key()?;
        let pem = self.sign(certified_name(host, serial), &public, None)?;
        let certificate = HostCertificate { serial, pem, renew_after: Timestamp(i64::MAX) };
        Ok(HostIdentity { host: host.into(), key, certificate, authority: self.certificate.clone() })
    }

    pub fn master_tls(&self) -> io::Result<ServerConfig> {
        let (key, public) = new_key()?;
        let chain = vec![certificate(&self.sign(MASTER.into(), &public, None)?)?];
        let hosts = WebPkiClientVerifier::builder_with_provider(roots(&self.certificate)?, provider()).build();
        let builder = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13]);
        let builder = builder.map_err(io::Error::other)?.with_client_cert_verifier(hosts.map_err(io::Error::other)?);
        let mut config = builder.with_single_cert(chain, private_key(&key)?).map_err(io::Error::other)?;
        // A resumed session would outlast its certificate.
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl HostIdentity {
    fn path(cell: &Cell) -> PathBuf {
        cell.private().join("host.json")
    }

    /// What the host got when it joined, or else one made now from the authority's key in the shared cell.
    pub fn of(cell: &Cell, host: &str) -> io::Result<Self> {
        let Some(own) = Self::saved(cell)? else { return Authority::load(cell)?.identity(host, SHARED) };
        if own.host != host {
            return Err(at(
                &Self::path(cell),
                io::Error::other(format!("it is for {}, and this host is {host}", own.host)),
            ));
        }
        Ok(own)
    }

    /// What the host got when it last joined, if it has.
    pub fn saved(cell: &Cell) -> io::Result<Option<Self>> {
        let path = Self::path(cell);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.and_then(|text| Ok(Some(serde_json::from_slice(&text)?))).map_err(|error| at(&path, error)),
        }
    }

    pub fn has_joined(&self) -> bool {
        self.certificate.serial != SHARED
    }

    pub fn save(&self, cell: &Cell) -> io::Result<()> {
        replace(&Self::path(cell), &serde_json::to_vec_pretty(self)?, 0o600)
    }

    pub fn greeting(&self) -> Greeting {
        // A one-machine cell goes on working when its machine is renamed.
        let hostname = cell::printed_host_name().ok().filter(|name| model::config::short_host_name(name) == self.host);
        Greeting {
            host: self.host.clone(),
            hostname,
            serial: self.certificate.serial,
            joins_with: None,
            version: crate::VERSION.into(),
            features: model::feature::ALL.iter().copied().map(Name::new_static).collect(),
        }
    }

    pub fn tls(&self) -> io::Result<TlsConnector> {
        let builder = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13]);
        let builder = builder.map_err(io::Error::other)?.with_root_certificates(roots(&self.authority)?);
        let config = builder.with_client_auth_cert(vec![certificate(&self.certificate.pem)?], private_key(&self.key)?);
        Ok(Arc::new(config.map_err(io::Error::other)?).into())
    }
}
