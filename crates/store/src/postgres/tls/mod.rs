//! TLS to the database server, as libpq sets it up.

mod certificate;
mod options;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use certificate::{Certificate, RevocationList, Trust};
use options::Roots;
pub use options::{Mode, Tls};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

/// Where Debian's and Red Hat's families keep the system's authorities.
const SYSTEM_ROOTS: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

/// What a server means by the alert `handshake_failure`.
pub const NOTHING_IN_COMMON: &str = "the server has no key, curve or cipher that Gridmill supports; \
    its key must be RSA, Ed25519, or ECDSA on P-256 or P-384, and not P-521 or Ed448";

pub fn is_handshake_failure(cause: &(dyn std::error::Error + 'static)) -> bool {
    let inner = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    let error = inner.and_then(|inner| inner.downcast_ref::<rustls::Error>());
    matches!(error, Some(rustls::Error::AlertReceived(rustls::AlertDescription::HandshakeFailure)))
}

pub fn connector(tls: &Tls) -> Result<MakeRustlsConnect> {
    #[allow(deprecated, reason = "ring builds with a C compiler alone; it lacks only post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier::new(tls, provider.signature_verification_algorithms)?;
    let identity = read_identity(tls, &provider)?;
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&tls.versions);
    let builder = builder.map_err(|error| Error::Location(error.to_string()))?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = tls.sends_server_name;
    // A server takes `sslnegotiation=direct` only with this.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn unusable(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Location(format!("{}: {problem}", path.display()))
}

fn read_all<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    T::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unusable(path, error))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = read_all(path)?;
    if certificates.is_empty() { Err(unusable(path, "it holds no certificate in PEM")) } else { Ok(certificates) }
}

fn files_in(directory: Option<&Path>) -> Vec<PathBuf> {
    let entries = directory.and_then(|directory| directory.read_dir().ok()).into_iter().flatten();
    entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect()
}

/// If there are any, the server is held against them in every mode.
fn read_roots(tls: &Tls) -> Result<Option<Vec<CertificateDer<'static>>>> {
    match &tls.roots {
        Roots::File(path) if path.exists() => read_certificates(path).map(Some),
        Roots::File(path) if tls.mode >= Mode::VerifyCa => Err(unusable(
            path,
            "there is no such root certificate; name one with sslrootcert, or use sslrootcert=system",
        )),
        Roots::File(_) => Ok(None),
        Roots::System => {
            let mut files = files_in(std::env::var_os("SSL_CERT_DIR").as_ref().map(Path::new));
            match std::env::var_os("SSL_CERT_FILE") {
                Some(file) => files.push(file.into()),
                None => files.extend(SYSTEM_ROOTS.map(PathBuf::from)),
            }
            Ok(Some(files.iter().flat_map(|file| read_all(file).unwrap_or_default()).collect()))
        }
    }
}

fn read_revocations(tls: &Tls) -> Result<Vec<RevocationList>> {
    let mut files = files_in(tls.revocation_directory.as_deref());
    files.extend(tls.revocation_file.clone().filter(|file| file.exists()));
    let mut lists = Vec::new();
    for file in files {
        for bytes in read_all::<CertificateRevocationListDer>(&file)? {
            lists.push(RevocationList::parse(&bytes).map_err(|error| unusable(&file, error))?);
        }
    }
    match &tls.revocation_directory {
        Some(directory) if lists.is_empty() => Err(unusable(directory, "it holds no revocation list")),
        _ => Ok(lists),
    }
}

/// The client's own certificate, if there is one, with its key.
fn read_identity(tls: &Tls, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let Some(certificate) = tls.certificate.as_ref().filter(|path| path.exists()) else { return Ok(None) };
    let path = &tls.key;
    let metadata = path.metadata().map_err(|error| unusable(path, error))?;
    // A service may reach a key of root's through its group.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    if metadata.mode() & forbidden != 0 {
        return Err(unusable(path, "others have access to this key; give it mode 0600, or 0640 if it is root's"));
    }
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    let key = PrivateKeyDer::from_pem_slice(&bytes).or_else(|_| PrivateKeyDer::try_from(bytes));
    let key = key.map_err(|_| unusable(path, "it holds no key in PEM or DER that is not encrypted"))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(path, error))?;

    let chain = read_certificates(certificate)?;
    let own = Certificate::parse(&chain[0]).map_err(|problem| unusable(certificate, problem))?;
    if key.public_key().is_some_and(|public| *public != *own.public_key()) {
        return Err(unusable(path, format!("it is not the key of {}", certificate.display())));
    }
    Ok(Some(CertifiedKey::new(chain, key)))
}

#[derive(Debug)]
struct Verifier {
    /// Nothing if any certificate will do.
    trust: Option<Trust>,
    /// The same certificates, for rustls.
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = std::result::Result<T, rustls::Error>;

impl Verifier {
    fn new(tls: &Tls, algorithms: WebPkiSupportedAlgorithms) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        let mut trust = None;
        if let Some(trusted) = read_roots(tls)? {
            let certificates = trusted.iter().flat_map(Certificate::parse).collect();
            trust = Some(Trust { certificates, revocations: read_revocations(tls)?, algorithms: algorithms.all });
            roots.add_parsable_certificates(trusted);
        }
        Ok(Self { trust, roots, checks_name: tls.mode == Mode::VerifyFull, algorithms })
    }
}

fn parse(bytes: &CertificateDer) -> Checked<Certificate> {
    Certificate::parse(bytes).map_err(rustls::Error::General)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own_bytes: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let own = parse(own_bytes)?;
        let sent = intermediates.iter().map(parse).collect::<Checked<Vec<_>>>()?;
        let chain = trust.check(&own, &sent, Duration::from_secs(now.as_secs())).map_err(rustls::Error::General)?;
        if self.checks_name {
            own.check_name(&name.to_str()).map_err(rustls::Error::General)?;
        }
        // Name constraints are left to rustls, which knows only alternative names.
        if chain[1..].iter().any(|authority| authority.constrains_names()) {
            let parsed = ParsedCertificate::try_from(own_bytes)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                rustls::client::verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        let certificate = parse(certificate)?;
        for (scheme, algorithms) in self.algorithms.mapping {
            if *scheme == signed.scheme && certificate.has_signed(message, signed.signature(), algorithms) {
                return Ok(HandshakeSignatureValid::assertion());
            }
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        let key = parse(certificate)?.public_key().into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
