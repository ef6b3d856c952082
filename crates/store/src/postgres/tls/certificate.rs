//! Certificates and revocation lists, judged as OpenSSL judges them for libpq.
//!
//! rustls's own verifier follows the rules of the public web. It refuses version 1 certificates, a server that is its
//! own authority, and a name that is only in the subject, which are what PostgreSQL's manual makes.

use std::net::IpAddr;
use std::time::Duration;

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm};
use x509_cert::TbsCertificate;
use x509_cert::der::asn1::{AnyRef, BitStringRef};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{self, Decode, Encode, Reader, SliceReader, Tag, Tagged};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, CertificatePolicies, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::time::Time;

/// The most certificates from a server's own to the root.
const LONGEST_CHAIN: usize = 10;

pub type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];
/// The error says what is wrong.
pub type Checked<T = ()> = Result<T, String>;

/// The outer layer that certificates and revocation lists share.
#[derive(Debug)]
struct Signed {
    body: Vec<u8>,
    algorithm: Vec<u8>,
    signature: Vec<u8>,
}

impl Signed {
    fn parse(bytes: &[u8]) -> der::Result<Self> {
        SliceReader::new(bytes)?.sequence(|reader| {
            let body = reader.tlv_bytes()?.to_vec();
            let algorithm = AnyRef::decode(reader)?.value().to_vec();
            let signature = BitStringRef::decode(reader)?.raw_bytes().to_vec();
            Ok(Self { body, algorithm, signature })
        })
    }

    fn is_by(&self, issuer: &Certificate, algorithms: Algorithms) -> bool {
        let named = algorithms.iter().filter(|known| *known.signature_alg_id() == *self.algorithm);
        issuer.has_signed(&self.body, &self.signature, &named.copied().collect::<Vec<_>>())
    }
}

/// An X.509 certificate of any version.
#[derive(Debug)]
pub struct Certificate {
    signed: Signed,
    body: TbsCertificate,
}

impl Certificate {
    pub fn parse(bytes: &CertificateDer) -> Checked<Self> {
        let parse = || -> der::Result<Self> {
            let signed = Signed::parse(bytes)?;
            Ok(Self { body: TbsCertificate::from_der(&signed.body)?, signed })
        };
        parse().map_err(|error| format!("a certificate cannot be read: {error}"))
    }

    /// Its `SubjectPublicKeyInfo`.
    pub fn public_key(&self) -> Vec<u8> {
        self.body.subject_public_key_info.to_der().unwrap_or_default()
    }

    /// Whether its key has signed the message, by one of these algorithms.
    pub fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms) -> bool {
        let key = &self.body.subject_public_key_info;
        let kind = key.algorithm.to_der().unwrap_or_default();
        let Ok(kind) = AnyRef::from_der(&kind) else { return false };
        algorithms.iter().any(|algorithm| {
            *algorithm.public_key_alg_id() == *kind.value()
                && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
        })
    }

    pub fn constrains_names(&self) -> bool {
        self.body.extensions.iter().flatten().any(|extension| extension.extn_id == NameConstraints::OID)
    }

    /// An entry of the host's own kind among the alternative names, a name or an address, rules the subject out.
    pub fn check_name(&self, host: &str) -> Checked {
        let address = host.parse::<IpAddr>().ok();
        let mut names = Vec::new();
        let mut has_own_kind = false;
        for name in self.extension::<SubjectAltName>()?.unwrap_or_default().0 {
            match name {
                GeneralName::DnsName(name) => {
                    has_own_kind |= address.is_none();
                    names.push(name.to_string());
                }
                GeneralName::IpAddress(bytes) if address.is_some() => {
                    has_own_kind = true;
                    names.extend(read_address(bytes.as_bytes()).map(|address| address.to_string()));
                }
                _ => {}
            }
        }
        if !has_own_kind {
            let mut attributes = self.body.subject.0.iter().flat_map(|part| part.0.iter());
            if let Some(common_name) = attributes.find(|attribute| attribute.oid == rfc4519::CN) {
                names.push(String::from_utf8_lossy(common_name.value.value()).into_owned());
            }
        }
        if names.iter().any(|name| name_matches(name, host)) {
            return Ok(());
        }
        Err(format!("the server's certificate is for {names:?}, and not for \"{host}\""))
    }

    fn extension<'a, T: Decode<'a> + AssociatedOid>(&'a self) -> Checked<Option<T>> {
        match self.body.get::<T>() {
            Ok(found) => Ok(found.map(|(_is_critical, extension)| extension)),
            Err(error) => self.fault(&format!("has an extension that cannot be read: {error}")),
        }
    }

    fn fault<T>(&self, problem: &str) -> Checked<T> {
        Err(format!("the certificate of \"{}\" {problem}", self.body.subject))
    }

    fn names_itself_as_issuer(&self) -> bool {
        self.body.issuer == self.body.subject
    }

    fn is_valid_at(&self, now: Duration) -> bool {
        let validity = &self.body.validity;
        (validity.not_before.to_unix_duration()..=validity.not_after.to_unix_duration()).contains(&now)
    }

    /// What holds for every certificate of a server's chain.
    fn check_use(&self, now: Duration) -> Checked {
        if !self.is_valid_at(now) {
            let validity = &self.body.validity;
            return self.fault(&format!("is valid only from {} until {}", validity.not_before, validity.not_after));
        }
        let understood = [
            BasicConstraints::OID,
            CertificatePolicies::OID,
            ExtendedKeyUsage::OID,
            KeyUsage::OID,
            NameConstraints::OID,
            SubjectAltName::OID,
        ];
        for extension in self.body.extensions.iter().flatten() {
            if extension.critical && !understood.contains(&extension.extn_id) {
                return self.fault(&format!("has the unknown critical extension {}", extension.extn_id));
            }
        }
        match self.extension::<ExtendedKeyUsage>()? {
            Some(uses) if !uses.0.contains(&rfc5280::ID_KP_SERVER_AUTH) => self.fault("is not meant for servers"),
            _ => Ok(()),
        }
    }

    /// `below` is the number of authorities between it and the server.
    fn check_authority(&self, below: usize) -> Checked {
        let is_authority = match self.extension::<BasicConstraints>()? {
            Some(limits) => limits.ca && limits.path_len_constraint.is_none_or(|most| below <= most.into()),
            // A root of version 1 has no way to say so.
            None => self.body.extensions.is_none() && self.names_itself_as_issuer(),
        };
        let may_sign = self.extension::<KeyUsage>()?.is_none_or(|uses| uses.key_cert_sign());
        if is_authority && may_sign { Ok(()) } else { self.fault("may not sign the certificate below it") }
    }
}

fn read_address(bytes: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(short) => Some(short.into()),
        Err(_) => <[u8; 16]>::try_from(bytes).ok().map(IpAddr::from),
    }
}

/// A leading `*` stands for one label.
fn name_matches(name: &str, host: &str) -> bool {
    if let (Some(domain), Some((label, rest))) = (name.strip_prefix("*."), host.split_once('.')) {
        return !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest);
    }
    name.eq_ignore_ascii_case(host)
}

/// A certificate revocation list of either version.
#[derive(Debug)]
pub struct RevocationList {
    signed: Signed,
    issuer: x509_cert::name::Name,
    until: Option<Duration>,
    serials: Vec<Vec<u8>>,
}

impl RevocationList {
    /// x509-cert's own type wants a version, which `openssl ca -gencrl` may leave out.
    pub fn parse(bytes: &[u8]) -> der::Result<Self> {
        let signed = Signed::parse(bytes)?;
        let mut fields = Vec::<AnyRef>::from_der(&signed.body)?;
        fields.retain(|field| field.tag() != Tag::Integer);
        let [_algorithm, issuer, _issued, optional @ ..] = &fields[..] else {
            return Err(Tag::Sequence.length_error());
        };
        let issuer = Decode::from_der(&issuer.to_der()?)?;
        let mut until = None;
        let mut serials = Vec::new();
        for field in optional {
            match field.tag() {
                Tag::UtcTime | Tag::GeneralizedTime => {
                    until = Some(Time::from_der(&field.to_der()?)?.to_unix_duration())
                }
                Tag::Sequence => {
                    for entry in field.decode_as::<Vec<Vec<AnyRef>>>()? {
                        serials.extend(entry.first().map(|serial| serial.value().to_vec()));
                    }
                }
                _ => {}
            }
        }
        Ok(Self { signed, issuer, until, serials })
    }
}

/// What a server's certificate is held against.
#[derive(Debug)]
pub struct Trust {
    pub certificates: Vec<Certificate>,
    /// If there are any, each authority of a chain must have one that is current.
    pub revocations: Vec<RevocationList>,
    pub algorithms: Algorithms<'static>,
}

impl Trust {
    /// Returns the chain from the server's own certificate to a root that has signed itself and is trusted.
    pub fn check<'a>(
        &'a self,
        own: &'a Certificate,
        sent: &'a [Certificate],
        now: Duration,
    ) -> Checked<Vec<&'a Certificate>> {
        let mut chain = vec![own];
        let mut current = own;
        while chain.len() <= LONGEST_CHAIN {
            current.check_use(now)?;
            let is_trusted = self.certificates.iter().any(|known| known.signed.body == current.signed.body);
            if is_trusted && current.names_itself_as_issuer() {
                self.check_revocation(current, current, now)?;
                return Ok(chain);
            }
            let issuer = self.find_issuer(current, sent, now)?;
            issuer.check_authority(chain.len() - 1)?;
            self.check_revocation(current, issuer, now)?;
            chain.push(issuer);
            current = issuer;
        }
        own.fault(&format!("has a chain of more than {LONGEST_CHAIN} certificates"))
    }

    /// One that is trusted comes before one that was sent, and one that is valid before one that it has replaced.
    fn find_issuer<'a>(&'a self, of: &Certificate, sent: &'a [Certificate], now: Duration) -> Checked<&'a Certificate> {
        let untrusted = sent.iter().filter(|other| !other.names_itself_as_issuer());
        let named = self.certificates.iter().chain(untrusted).filter(|other| other.body.subject == of.body.issuer);
        let signers = named.filter(|other| of.signed.is_by(other, self.algorithms));
        match signers.min_by_key(|other| !other.is_valid_at(now)) {
            Some(issuer) => Ok(issuer),
            None => of.fault(&format!("has no valid signature of a trusted \"{}\"; see sslrootcert", of.body.issuer)),
        }
    }

    fn check_revocation(&self, certificate: &Certificate, issuer: &Certificate, now: Duration) -> Checked {
        let serial = certificate.body.serial_number.as_bytes();
        let mut has_current_list = self.revocations.is_empty();
        for list in &self.revocations {
            if list.issuer != issuer.body.subject || !list.signed.is_by(issuer, self.algorithms) {
                continue;
            }
            if list.serials.iter().any(|revoked| revoked == serial) {
                return certificate.fault("has been revoked");
            }
            has_current_list |= list.until.is_none_or(|until| now <= until);
        }
        if has_current_list { Ok(()) } else { issuer.fault("has no current revocation list; see sslcrl") }
    }
}

#[cfg(test)]
mod tests {
    use super::name_matches;

    #[test]
    fn a_wildcard_stands_for_one_label() {
        assert!(name_matches("*.Example.org", "db.example.org"));
        for host in ["example.org", ".example.org", "a.db.example.org"] {
            assert!(!name_matches("*.example.org", host), "{host}");
        }
    }
}
