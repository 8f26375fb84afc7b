//! The console's files, which are part of the binary. The console calls only the public API.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderValue, StatusCode};
use rust_embed::Embed;
use serde_json::json;

use crate::auth::SignIn;
use crate::base::error::Reason;

#[derive(Embed)]
#[folder = "console"]
struct Files;

pub fn router(sign_ins: &[SignIn]) -> anyhow::Result<Router> {
    let headers = [
        (CONTENT_SECURITY_POLICY, security_policy(sign_ins).parse()?),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (REFERRER_POLICY, HeaderValue::from_static("no-referrer")),
        // The files have no version in their names, so a browser must ask after an upgrade.
        (CACHE_CONTROL, HeaderValue::from_static("no-cache")),
    ];
    let guard = move |response: Response| std::future::ready((headers.clone(), response));
    Ok(Router::new()
        .route("/console", get(async || Redirect::temporary("console/")))
        .route(
            "/console/",
            get(async |asked: HeaderMap| file("index.html", &asked)),
        )
        .route(
            "/console/sign-in.json",
            get(Json(json!({"issuers": sign_ins}))),
        )
        .route(
            "/console/{*path}",
            get(async |Path(path): Path<String>, asked: HeaderMap| file(&path, &asked)),
        )
        .route_layer(axum::middleware::map_response(guard)))
}

/// With trusted types required and no policy to make them, no text can become markup.
fn security_policy(sign_ins: &[SignIn]) -> String {
    let issuers = sign_ins.iter().flat_map(|sign_in| &sign_in.origins);
    let issuers: String = issuers.map(|origin| format!(" {origin}")).collect();
    format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'{issuers}; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    )
}

fn file(path: &str, asked: &HeaderMap) -> Response {
    let Some(file) = Files::get(path) else {
        let missing =
            Reason::NoSuchRoute.because("the console has no such file; it starts at /console/");
        return missing.into_response();
    };
    let tag = format!(
        "\"{}\"",
        BASE64_URL_SAFE_NO_PAD.encode(file.metadata.sha256_hash())
    );
    if asked.get(IF_NONE_MATCH).is_some_and(|held| *held == tag) {
        return (StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response();
    }
    let label = file.metadata.mimetype().to_owned();
    ([(CONTENT_TYPE, label), (ETAG, tag)], file.data).into_response()
}
