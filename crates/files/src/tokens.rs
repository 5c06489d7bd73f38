//! HDFS delegation tokens: renewing, cancelling and fetching them under a daemon's principal.
//!
//! Unlike the file systems, this runs inside the caller's runtime. A token that the name node refuses is an error of the
//! kind `PermissionDenied`; any other error may pass.

use std::io::{self, ErrorKind};

pub use hdfs_native::Token;
use hdfs_native::{Client, ClientBuilder, HdfsError};

use crate::hdfs::{NO_FILES, plain, properties, url};
use crate::{Access, Location};

/// The file system that issued a token for `service`.
pub fn issuer(service: &str) -> Location {
    Location::parse(&format!("hdfs://{}/", service.strip_prefix("ha-hdfs:").unwrap_or(service)), "file:///")
}

/// Gives the new expiry, in milliseconds since 1970.
pub async fn renew(token: &Token, access: &Access) -> io::Result<u64> {
    client(&issuer(token.service()), access, None)?.renew_delegation_token(token).await.map_err(verdict)
}

pub async fn cancel(token: &Token, access: &Access) -> io::Result<()> {
    client(&issuer(token.service()), access, None)?.cancel_delegation_token(token).await.map_err(verdict)
}

/// New tokens of `owner`, one for each name service behind `location`. HDFS must let the daemon act for `owner`.
pub async fn fetch(location: &Location, owner: &str, access: &Access) -> io::Result<Vec<Token>> {
    let renewer = access.login.as_ref().map_or("", |login| &login.principal);
    client(location, access, Some(owner))?.get_delegation_tokens(renewer).await.map_err(verdict)
}

fn client(location: &Location, access: &Access, acts_for: Option<&str>) -> io::Result<Client> {
    let login = access.login.as_ref().ok_or_else(|| io::Error::other("tokens need Kerberos"))?;
    let mut builder = ClientBuilder::new()
        .with_url(url(location, access))
        .with_config_dir(NO_FILES)
        .with_config(properties(location, access))
        .with_kerberos_principal(&login.principal)
        .with_kerberos_keytab(&login.keytab)
        .with_kerberos_cache(&login.cache);
    if let Some(user) = acts_for {
        builder = builder.with_user(user);
    }
    builder.build().map_err(plain)
}

fn verdict(error: HdfsError) -> io::Error {
    match error {
        HdfsError::RPCError(class, message)
            if class.ends_with("InvalidToken") || class.ends_with("AccessControlException") =>
        {
            io::Error::new(ErrorKind::PermissionDenied, message.lines().next().unwrap_or_default())
        }
        other => plain(other),
    }
}
