//! `heddle.cluster-secret-file` as a token, so that both ends prove they have the secret and neither sends it.

use bytes::Bytes;
use heddle_model::{Refusal, RefusalKind};

use super::{CLUSTER_KIND, Key, Password};
use crate::messages::Token;

/// Comes before the holder's name in an identifier. No protobuf identifier of YARN's begins like this.
const PREFIX: &str = "heddle-cluster:";

#[derive(Clone, Debug)]
pub struct ClusterSecret(Key);

impl ClusterSecret {
    pub fn new(secret: &[u8]) -> Self {
        Self(Key::new(0, secret))
    }

    /// Whoever has the secret may use any name.
    pub fn token(&self, user: &str) -> Token {
        let identifier = Bytes::from(format!("{PREFIX}{user}"));
        let password = Bytes::copy_from_slice(self.0.sign(&identifier).as_bytes());
        Token { identifier, password, kind: CLUSTER_KIND.into(), service: String::new() }
    }

    /// For `Service::read_token` on the tracker and admin ports. Gives the holder's name.
    pub fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        let user = str::from_utf8(identifier).ok().and_then(|text| text.strip_prefix(PREFIX));
        let user = user.filter(|user| !user.is_empty()).ok_or_else(|| {
            RefusalKind::InvalidToken.because("this port takes no token but that of heddle.cluster-secret-file")
        })?;
        Ok((user.to_owned(), self.0.sign(identifier)))
    }
}
