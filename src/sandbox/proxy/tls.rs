//! TLS on both sides of a request that carries a key. Nothing here is made until a command has one.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName},
    },
};

use super::{firewall::Target, route::Stream};

/// A certificate authority that lasts as long as this process. Its key is never written, and only commands trust it.
pub(super) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Its certificate and the system's, since a command's other calls go to the real hosts.
    pub bundle: String,
}

impl Authority {
    pub fn get() -> io::Result<&'static Self> {
        static AUTHORITY: LazyLock<Result<Authority, rcgen::Error>> = LazyLock::new(Authority::new);
        AUTHORITY.as_ref().map_err(|error| io::Error::other(error.to_string()))
    }

    fn new() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "clawcrew key proxy");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let mut bundle = issuer.pem();
        for root in system_roots() {
            let lines = Vec::from_iter(root.chunks(48).map(|line| BASE64_STANDARD.encode(line))).join("\n");
            bundle += &format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n");
        }
        Ok(Self { issuer, bundle })
    }

    fn certify(&self, name: String) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let (mut params, key) = (CertificateParams::new([name])?, KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, "a skill's host");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 demands it.
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        Ok(config.with_no_client_auth().with_single_cert(chain, key.into())?)
    }
}

fn system_roots() -> Vec<CertificateDer<'static>> {
    let extra = std::env::var_os("NODE_EXTRA_CA_CERTS").map(PathBuf::from);
    let mut roots = rustls_native_certs::load_native_certs().certs;
    roots.extend(rustls_native_certs::load_certs_from_paths(extra.as_deref(), None).certs);
    roots
}

/// Answers a command as if we were the host that it called.
pub(super) async fn accept(stream: Stream, target: &Target) -> io::Result<Stream> {
    let config = Authority::get()?.certify(target.name()).map_err(io::Error::other)?;
    Ok(Box::new(TlsAcceptor::from(Arc::new(config)).accept(stream).await?))
}

pub(super) async fn connect(stream: Stream, target: &Target) -> io::Result<Stream> {
    static CONFIG: LazyLock<Result<Arc<ClientConfig>, tokio_rustls::rustls::Error>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(system_roots());
        let config =
            ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        Ok(config.with_root_certificates(roots).with_no_client_auth().into())
    });
    let name = ServerName::try_from(target.name()).map_err(io::Error::other)?;
    let config = tokio::task::spawn_blocking(|| CONFIG.clone())
        .await?
        .map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(config).connect(name, stream).await?))
}
