//! The TLS client that drives nginx. It is rustls, because OpenSSL 3.0 takes longer for its side of a
//! handshake than the quickest server does, and would set the pace on a machine with two CPUs.

use rustls::client::Resumption;
use rustls::crypto::{ring, CryptoProvider};
use rustls::pki_types::{pem::PemObject, CertificateDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub struct Client(Arc<ClientConfig>);

impl Client {
    pub fn trusting(certificate: &Path) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(certificate).unwrap()).unwrap();
        // A slower key exchange would hide the differences between the signers.
        let kx_groups = vec![ring::kx_group::X25519];
        #[allow(deprecated, reason = "the handshakes are meant to use X25519 alone")]
        let provider = Arc::new(CryptoProvider { kx_groups, ..ring::default_provider() });
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        Self(Arc::new(config))
    }

    /// One full handshake, which checks the server's certificate and its signature.
    pub fn handshake(&self, address: SocketAddr) {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream.set_nodelay(true).unwrap();
        let name = "localhost".try_into().unwrap();
        let mut connection = ClientConnection::new(self.0.clone(), name).unwrap();
        while connection.is_handshaking() || connection.wants_write() {
            connection.complete_io(&mut stream).unwrap();
        }
    }
}
