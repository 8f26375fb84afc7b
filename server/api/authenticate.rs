//! Finds a request's token, and the session that it became.

use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{Extensions, HeaderMap};

use crate::auth::Session;
use crate::base::error::{Error, Reason, Result};

/// A browser cannot set a WebSocket's headers, so it offers this and its token as a subprotocol.
pub const TOKEN_PROTOCOL: &str = "bearer.gateway.karmada.io.";

/// The session that the intake left on a request.
pub fn session(extensions: &mut Extensions) -> Result<Session> {
    extensions
        .remove()
        .ok_or_else(|| Error::internal("a handler was reached without the token check"))
}

pub fn bearer_token(headers: &HeaderMap) -> Result<&str> {
    let value = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    match value.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => token_in_handshake(headers).ok_or_else(|| {
            Reason::Unauthenticated.because(
                "send `Authorization: Bearer <token>`, \
                    with a token from your issuer or from `karmada-gateway token`",
            )
        }),
    }
}

fn token_in_handshake(headers: &HeaderMap) -> Option<&str> {
    let upgrade = headers.get(UPGRADE)?.as_bytes();
    let offers = headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter();
    offers
        .filter_map(|offers| offers.to_str().ok())
        .flat_map(|offers| offers.split(','))
        .find_map(|offer| offer.trim().strip_prefix(TOKEN_PROTOCOL))
        .filter(|_| upgrade.eq_ignore_ascii_case(b"websocket"))
}
