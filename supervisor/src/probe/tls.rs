//! TLS for the HTTP probe. ureq's own connector cannot trust a self-signed certificate that is
//! also marked as an authority, which is what `openssl req -x509` makes.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore,
    SignatureScheme, StreamOwned,
};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport,
    TransportAdapter,
};

use super::address::Complaint;
use crate::model::Heard;

/// Whose certificates pass.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Trust {
    System,
    /// Read at each try, since the service may write it as it starts.
    File(PathBuf),
    Anyone,
}

impl Trust {
    /// What to try after a TLS error.
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::System => Some(
                "trust the certificate with { http = URL, ca = FILE }, or set insecure = true there",
            ),
            Self::File(_) => Some(
                "the server's certificate must name the host, and be in the trusted file or signed \
                 by one that is; or trust any with insecure = true instead",
            ),
            Self::Anyone => None,
        }
    }
}

pub fn explain_tls(error: &io::Error) -> Option<Complaint> {
    let cause = match error.get_ref()?.downcast_ref::<rustls::Error>()? {
        cause if is_untrusted(cause) => "its certificate is self-signed, or from an unknown issuer",
        cause => &cause.to_string(),
    };
    Some(Complaint { heard: Heard::TlsError, text: format!("gave a TLS error: {cause}") })
}

fn is_untrusted(error: &rustls::Error) -> bool {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => true,
        rustls::Error::InvalidCertificate(CertificateError::Other(cause)) => {
            cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
        }
        _ => false,
    }
}

// rustls frowns on ring for its lack of post-quantum key exchange. A readiness probe has no secret
// to keep for decades, and ring builds in seconds with only a C compiler.
#[allow(deprecated)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts anything.
    authorities: Option<Arc<WebPkiServerVerifier>>,
    /// Accepted as they are, for the names that they hold.
    pinned: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(trust: &Trust) -> io::Result<Self> {
        static SYSTEM: LazyLock<Vec<CertificateDer<'static>>> =
            LazyLock::new(|| rustls_native_certs::load_native_certs().certs);
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let (trusted, pinned) = match trust {
            Trust::Anyone => return Ok(Self { authorities: None, pinned: Vec::new(), algorithms }),
            Trust::System => (SYSTEM.clone(), Vec::new()),
            Trust::File(path) => {
                let read = CertificateDer::pem_file_iter(path)
                    .and_then(Iterator::collect::<Result<Vec<_>, _>>);
                let read = read.map_err(|cause| {
                    io::Error::other(format!("cannot read {}: {cause}", path.display()))
                })?;
                (read.clone(), read)
            }
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        let authorities =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        let none = |_| io::Error::other("there is no certificate to trust for TLS");
        Ok(Self { authorities: Some(authorities.map_err(none)?), pinned, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verdict = match &self.authorities {
            Some(_) if self.pinned.contains(own) => {
                rustls::client::verify_server_name(&own.try_into()?, name)
            }
            Some(authorities) => {
                authorities.verify_server_cert(own, chain, name, ocsp, now).map(drop)
            }
            None => Ok(()),
        };
        match verdict {
            // The name is checked last, so all else is in order.
            Err(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if presented.is_empty()
                && !self.pinned.is_empty()
                && has_common_name(own, name) =>
            {
                Ok(())
            }
            other => other,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.excuse(rustls::crypto::verify_tls12_signature(
            message,
            own,
            signature,
            &self.algorithms,
        ))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.excuse(rustls::crypto::verify_tls13_signature(
            message,
            own,
            signature,
            &self.algorithms,
        ))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = self.algorithms.supported_schemes();
        // ring cannot check this one, which does not matter where nothing is checked.
        if self.authorities.is_none() {
            schemes.push(SignatureScheme::ECDSA_NISTP521_SHA512);
        }
        schemes
    }
}

/// Whether the subject's CN is this name. As in curl, it stands in for a missing subjectAltName.
fn has_common_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    /// In DER. A string's tag and length follow.
    const COMMON_NAME_OID: [u8; 5] = [6, 3, 85, 4, 3];
    let (name, mut parsed) = (name.to_str(), RootCertStore::empty());
    let is_it = |attribute: &[u8]| match attribute.strip_prefix(&COMMON_NAME_OID) {
        Some([_, length, text @ ..]) => {
            usize::from(*length) == text.len() && text.eq_ignore_ascii_case(name.as_bytes())
        }
        _ => false,
    };
    parsed.add(certificate.clone()).is_ok()
        && parsed.roots[0].subject.windows(COMMON_NAME_OID.len() + 2 + name.len()).any(is_it)
}

impl Verifier {
    /// `insecure` also accepts certificates too old in form to be parsed.
    fn excuse(
        &self,
        check: Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.authorities.is_some() { check } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

#[derive(Debug)]
pub struct TlsConnector(pub Trust);

impl<Plain: Transport> Connector<Plain> for TlsConnector {
    type Out = Either<Plain, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        plain: Option<Plain>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let plain = match plain {
            Some(plain) if details.needs_tls() => plain,
            other => return Ok(other.map(Either::A)),
        };
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(&self.0)?))
            .with_no_client_auth();
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let session = ClientConnection::new(config.into(), name).map_err(io::Error::other)?;
        let socket = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        let (input, output) =
            (details.config.input_buffer_size(), details.config.output_buffer_size());
        let buffers = LazyBuffers::new(input, output);
        Ok(Some(Either::B(TlsTransport { stream: StreamOwned::new(session, socket), buffers })))
    }
}

/// The handshake happens with the first write.
pub struct TlsTransport {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl std::fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TlsTransport")
    }
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, length: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..length])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let length = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(length);
        Ok(length != 0)
    }

    /// A probe never uses a connection twice.
    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        true
    }
}
