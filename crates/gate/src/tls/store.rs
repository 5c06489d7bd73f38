//! Java's key stores and trust stores, and PEM files.
//!
//! The content says which kind a file is, as it does to Java: `keytool` writes PKCS #12 into files called `.jks`.

use std::error::Error;
use std::path::Path;

use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

const JKS_MAGIC: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];
const DER_SEQUENCE: u8 = 0x30;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// A key, and its certificate followed by that one's issuers.
pub(super) type Identity = (PrivateKeyDer<'static>, Vec<CertificateDer<'static>>);

pub(super) enum Store {
    Jks(jks::KeyStore),
    Pkcs12(p12_keystore::KeyStore),
    Pem(Vec<u8>),
}

impl Store {
    pub(super) fn open(path: &Path, password: &str) -> Outcome<Self> {
        let bytes = std::fs::read(path)?;
        let unopened = |cause: &dyn Error| format!("its password is wrong, or it is damaged ({cause})");
        if bytes.starts_with(&JKS_MAGIC) {
            let mut store = jks::KeyStore::new();
            match store.load(&*bytes, password.as_bytes()) {
                // The password only seals such a file, and Java does not check the seal if it is given none.
                Err(jks::KeyStoreError::InvalidDigest) if password.is_empty() => {}
                outcome => outcome.map_err(|cause| unopened(&cause))?,
            }
            Ok(Self::Jks(store))
        } else if bytes.first() == Some(&DER_SEQUENCE) {
            let store = p12_keystore::KeyStore::from_pkcs12(&bytes, password, Pkcs12ImportPolicy::Strict);
            Ok(Self::Pkcs12(store.map_err(|cause| unopened(&cause))?))
        } else {
            Ok(Self::Pem(bytes))
        }
    }

    /// The first by name, if there are several.
    pub(super) fn identity(&self, key_password: &str) -> Outcome<Identity> {
        let pkcs8 = |key: Vec<u8>| PrivatePkcs8KeyDer::from(key).into();
        match self {
            Self::Jks(store) => {
                let alias = store.aliases().into_iter().filter(|alias| store.is_private_key_entry(alias)).min();
                let entry = store.get_private_key_entry(&alias.ok_or("it holds no key")?, key_password.as_bytes());
                let entry = entry.map_err(|_| "ssl.server.keystore.keypassword does not open its key")?;
                let chain = entry.certificate_chain.into_iter().map(|certificate| certificate.content.into());
                Ok((pkcs8(entry.private_key), chain.collect()))
            }
            Self::Pkcs12(store) => {
                let (_, entry) = store.private_key_chain().ok_or("it holds no key")?;
                let chain = entry.certs().iter().map(|certificate| certificate.as_der().to_vec().into());
                Ok((pkcs8(entry.key().as_der().to_vec()), chain.collect()))
            }
            Self::Pem(text) => {
                let key = PrivateKeyDer::from_pem_slice(text);
                Ok((key.map_err(|_| "it is not JKS, PKCS #12, or PEM with an unencrypted key")?, self.trusted()?))
            }
        }
    }

    /// As in Java, a key's own certificate counts too. There is at least one.
    pub(super) fn trusted(&self) -> Outcome<Vec<CertificateDer<'static>>> {
        let certificates: Vec<CertificateDer<'static>> = match self {
            Self::Jks(store) => {
                let certificate = |alias: String| match store.get_trusted_certificate_entry(&alias) {
                    Ok(entry) => Some(entry.certificate),
                    Err(_) => store.get_private_key_entry_certificate_chain(&alias).ok()?.into_iter().next(),
                };
                store.aliases().into_iter().filter_map(certificate).map(|found| found.content.into()).collect()
            }
            Self::Pkcs12(store) => {
                let certificates = store.entries().filter_map(|(_, entry)| match entry {
                    KeyStoreEntry::Certificate(certificate) => Some(certificate),
                    KeyStoreEntry::PrivateKeyChain(chain) => chain.certs().first(),
                    KeyStoreEntry::Secret(_) => None,
                });
                certificates.map(|certificate| certificate.as_der().to_vec().into()).collect()
            }
            Self::Pem(text) => CertificateDer::pem_slice_iter(text).collect::<Result<_, _>>()?,
        };
        if certificates.is_empty() { Err("it holds no certificate".into()) } else { Ok(certificates) }
    }
}
