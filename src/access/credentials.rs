//! What proves who we are, and where it comes from. Each secret is remembered for masking as it becomes a credential.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderValue;
use jiff::Timestamp;
use rustls::sign::CertifiedKey;

use super::Error;
use crate::mask;

pub type Certificate = Option<Arc<CertifiedKey>>;

#[derive(Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub certificate: Certificate,
    pub expires: Option<Timestamp>,
    /// The user should hear this, though the credentials are good.
    pub warning: Option<String>,
}

impl Credentials {
    pub fn is_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }
}

pub(super) fn basic(name: &str, password: &str) -> Result<HeaderValue, Error> {
    mask::remember(password);
    sensitive(format!("Basic {}", STANDARD.encode(format!("{name}:{password}"))))
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue, Error> {
    mask::remember(token);
    sensitive(format!("Bearer {}", token.trim()))
}

fn sensitive(text: String) -> Result<HeaderValue, Error> {
    let unfit = |_| Error::SignIn("The token has a line break or a control character in it. Check its source.".into());
    let mut value = HeaderValue::try_from(text).map_err(unfit)?;
    value.set_sensitive(true);
    Ok(value)
}
