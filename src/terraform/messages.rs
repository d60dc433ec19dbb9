//! What every configuration passes through on its way in, and every state on its way out.

use super::{
    Change, Diagnostic, IdentityPart, Report, Schema, Stored, Value, identity, secrets,
    wire::{decode, encode, proto},
};
use crate::mask;

/// A resource as a reply carries it.
#[derive(Default)]
pub(super) struct Encoded {
    pub state: Option<proto::Encoded>,
    pub private: Vec<u8>,
    pub identity: Option<proto::Identity>,
}

pub(super) fn decode_config(
    config: Option<&proto::Encoded>,
    schema: &Schema,
    report: &Report,
) -> Result<Value, Diagnostic> {
    let config = decode(config, &schema.ty())?;
    schema.remember_texts(&config);
    for secret in secrets::in_config(schema, &config) {
        mask::remember(secret.text);
        report.never_point_near(&secret.path);
    }
    Ok(config)
}

/// This is a warning and not an error, because a token can only be guessed from its shape.
pub(super) fn warn_of_credentials_in_urls(schema: &Schema, config: &Value, report: &Report) {
    if report.has_error() {
        return;
    }
    for secret in secrets::in_config(schema, config).iter().filter(|secret| secret.is_in_plain_url) {
        mask::remember(secret.text);
        let detail = format!(
            "{}: its user or its query looks like a token. A URL is not kept secret: it reaches plans, state and \
             the cluster as it stands. Move the token to an argument for credentials, and replace it if it has \
             been applied.",
            secret.path
        );
        report.add(Diagnostic::warning("A URL seems to hold a credential", detail));
    }
}

pub(super) fn decode_change(request: &proto::Change, schema: &Schema, report: &Report) -> Result<Change, Diagnostic> {
    let ty = schema.ty();
    let state = decode(request.prior.as_ref(), &ty)?;
    Ok(Change {
        prior: (!state.is_null()).then(|| Stored { state, private: request.private.clone() }),
        config: decode_config(request.config.as_ref(), schema, report)?,
        planned: decode(request.next.as_ref(), &ty)?,
    })
}

/// Every state and plan leaves through here, so no resource can leak a write-only value.
pub(super) fn encode_state(mut state: Value, schema: &Schema) -> Result<Option<proto::Encoded>, Diagnostic> {
    schema.erase_write_only(&mut state);
    encode(state, &schema.ty())
}

/// The CLI stores the identity that it is given, so a reply that had the state alone would erase it.
pub(super) fn encode_stored(stored: Stored, schema: &Schema, parts: &[IdentityPart]) -> Result<Encoded, Diagnostic> {
    let identity = identity::of(parts, schema, &stored.state)?;
    Ok(Encoded { state: encode_state(stored.state, schema)?, private: stored.private, identity })
}
