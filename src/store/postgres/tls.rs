//! TLS, with the meanings that libpq gives to `sslmode` and the certificate options.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
};

use crate::{Error, Result, config::text};

/// What `sslmode` asks of the server's certificate. With a file of roots, the issuer is checked in every mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Check {
    Nothing,
    Issuer,
    Name,
}

pub(super) struct Tls {
    pub check: Check,
    pub roots: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
}

fn bad(option: &str, cause: impl std::fmt::Display) -> Error {
    Error::config(format!("{option} in the store's URL cannot be used: {cause}"))
}

fn read(option: &str, path: &str) -> Result<Vec<u8>> {
    text::bytes_of(path.as_ref()).map_err(|error| bad(option, format!("{path}: {error}")))
}

fn private_key(path: &str) -> Result<PrivateKeyDer<'static>> {
    // The parser's own message can quote a line of the key.
    let unreadable = |_| bad("sslkey", format!("{path} is not a readable, unencrypted PEM key"));
    PrivateKeyDer::from_pem_slice(&read("sslkey", path)?).map_err(unreadable)
}

fn certificates(option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read(option, path)?).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(bad(option, format!("{path} holds no PEM certificate"))),
        found => found.map_err(|error| bad(option, format!("{path}: {error}"))),
    }
}

impl Tls {
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but the other backend doubles a clean build"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = crypto.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| bad("sslmode", error))?;
        let builder = match (self.roots.as_deref(), self.check) {
            (None | Some("system"), Check::Name) => {
                builder.with_platform_verifier().map_err(|error| bad("sslmode", error))?
            }
            (Some("system"), _) | (None, Check::Issuer) => {
                return Err(bad("sslmode", "it needs a file in sslrootcert; the system's roots need verify-full"));
            }
            (path, check) => {
                let listed = path.map_or(Ok(Vec::new()), |path| certificates("sslrootcert", path))?;
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(listed.iter().cloned());
                let verifier = Verifier { listed, roots, check, algorithms };
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
        };
        let mut config = match (&self.cert, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(cert), Some(key)) => {
                let key = private_key(key)?;
                let with_cert = builder.with_client_auth_cert(certificates("sslcert", cert)?, key);
                with_cert.map_err(|error| bad("sslkey", error))?
            }
            _ => return Err(bad("sslcert", "sslcert and sslkey must be given together")),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

#[derive(Debug)]
struct Verifier {
    /// The certificates in `sslrootcert`. With none, any server is accepted.
    listed: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    check: Check,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // A self-signed server is trusted by listing its own certificate, which has no chain to check.
        if !self.listed.is_empty() && !self.listed.contains(cert) {
            let parsed = ParsedCertificate::try_from(cert)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all)?;
        }
        if self.check == Check::Name {
            verify_server_name(&ParsedCertificate::try_from(cert)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, cert, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // Only the key is read, since the usual parser refuses the version 1 certificates that `openssl x509 -req` makes.
        let key = Certificate::from_der(cert).and_then(|cert| cert.tbs_certificate.subject_public_key_info.to_der());
        let key = key.map_err(|_| rustls::CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pem_file_is_read_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        let block = |kind: &str| format!("-----BEGIN {kind}-----\r\nAQID\r\n-----END {kind}-----\r\n");
        let pem = block("CERTIFICATE") + &block("PRIVATE KEY");
        let marked = format!("\u{feff}{pem}");
        let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [wide, marked.into_bytes(), [b"# Jos\xe9\n", pem.as_bytes()].concat()] {
            std::fs::write(path, bytes).unwrap();
            assert_eq!(certificates("sslcert", path).unwrap(), [CertificateDer::from(vec![1, 2, 3])]);
            assert_eq!(private_key(path).unwrap().secret_der(), [1, 2, 3]);
        }
    }
}
