//! HTTPS on the web ports and the shuffle.

use std::fmt;
use std::path::PathBuf;

use super::format::{FLAG, Format, OPTIONAL_PATH, TEXT};
use crate::{Scheme, settings};

const POLICY: Format<Scheme> =
    Format::new("HTTP_ONLY or HTTPS_ONLY", |text| match text.trim().to_ascii_uppercase().as_str() {
        "HTTP_ONLY" => Some(Scheme::Http),
        "HTTPS_ONLY" => Some(Scheme::Https),
        _ => None,
    });
const PROTOCOLS: Format<TlsVersions> = Format::new("a list with TLSv1.2 or TLSv1.3 in it", |text| {
    let has = |name| text.split(',').any(|listed| listed.trim() == name);
    Some(TlsVersions { has_1_2: has("TLSv1.2"), has_1_3: has("TLSv1.3") }).filter(|all| all.has_1_2 || all.has_1_3)
});
const PASSWORD: Format<Password> = Format::new("text", |text| Some(Password(text.trim().to_owned())));

settings! {
    /// Settings of TLS. A key store or trust store may be JKS, PKCS #12 or PEM.
    pub struct TlsSettings {
        /// Whether the web ports and the application proxy speak HTTP or HTTPS.
        scheme: Scheme = POLICY("yarn.http.policy", "HTTP_ONLY"),
        /// Whether the shuffle speaks HTTPS.
        protects_shuffle: bool = FLAG("mapreduce.shuffle.ssl.enabled", "false"),
        /// Whether reducers must show the shuffle a certificate that the servers' trust store vouches for.
        requires_client_certificate: bool = FLAG("hadoop.ssl.require.client.cert", "false"),
        /// The versions of TLS that servers accept. Older ones in the list count for nothing.
        versions: TlsVersions = PROTOCOLS("hadoop.ssl.enabled.protocols", "TLSv1.2,TLSv1.3", yarn "TLSv1.2"),
        /// The file of the `ssl.server.*` keys.
        server_file: String = TEXT("hadoop.ssl.server.conf", "ssl-server.xml"),
        /// The file of the `ssl.client.*` keys.
        client_file: String = TEXT("hadoop.ssl.client.conf", "ssl-client.xml"),
        /// The daemon's key and certificate: JKS, PKCS #12 or PEM. It is read again when it changes.
        key_store: Option<PathBuf> = OPTIONAL_PATH("ssl.server.keystore.location", ""),
        /// The key store's password.
        key_store_password: Password = PASSWORD("ssl.server.keystore.password", ""),
        /// The password of the key in a JKS key store. Unset, it is the key store's.
        key_password: Password = PASSWORD("ssl.server.keystore.keypassword", ""),
        /// The certificates that vouch for reducers.
        server_trust_store: Option<PathBuf> = OPTIONAL_PATH("ssl.server.truststore.location", ""),
        /// The password of the servers' trust store.
        server_trust_store_password: Password = PASSWORD("ssl.server.truststore.password", ""),
        /// The certificates that Heddle's commands and the application proxy trust. Unset, they are the system's.
        client_trust_store: Option<PathBuf> = OPTIONAL_PATH("ssl.client.truststore.location", ""),
        /// The password of the clients' trust store.
        client_trust_store_password: Password = PASSWORD("ssl.client.truststore.password", ""),
    }
}

/// At least one is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TlsVersions {
    /// TLS 1.2.
    pub has_1_2: bool,
    /// TLS 1.3.
    pub has_1_3: bool,
}

/// Empty if there is none. `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Password")
    }
}
