//! A token that replaces the one in a kubeconfig.

use http::Uri;
use secrecy::{ExposeSecret, SecretString};

/// A bearer token, and the only server that it may be sent to.
#[derive(Clone)]
pub struct Token {
    pub server: Uri,
    pub secret: SecretString,
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.server == other.server && self.secret.expose_secret() == other.secret.expose_secret()
    }
}
