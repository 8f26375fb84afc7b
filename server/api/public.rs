//! What is served without a token, beside the console's files. None of it holds fleet data.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Redirect;
use axum::routing::get;
use http::StatusCode;
use tonic_health::ServingStatus;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::descriptors::Descriptors;
use super::gateway::Gateway;
use super::{grpc, openapi};

pub async fn router(gateway: Arc<Gateway>, path_prefix: &str) -> anyhow::Result<Router> {
    let mut description = openapi()?;
    if !path_prefix.is_empty() {
        description["servers"] = serde_json::json!([{"url": path_prefix}]);
    }
    // With a validator, the page would send the description to a host on the internet.
    let config = Config::new(["../openapi.json"])
        .validator_url("none")
        .use_base_layout()
        .try_it_out_enabled(true);
    let explorer = SwaggerUi::new("/docs")
        .external_url_unchecked("/openapi.json", description)
        .config(config);
    let probes = Router::new()
        .route("/", get(async || Redirect::temporary("console/")))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .with_state(gateway.clone());
    Ok(probes.merge(explorer).merge(grpc_health(gateway).await?))
}

async fn ready(State(gateway): State<Arc<Gateway>>) -> (StatusCode, &'static str) {
    if gateway.is_ready().await {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "stopping, or the control plane does not answer\n",
        )
    }
}

async fn grpc_health(gateway: Arc<Gateway>) -> anyhow::Result<Router> {
    let (reporter, service) = tonic_health::server::health_reporter();
    let mut names: Vec<_> = Descriptors::load()?
        .services()
        .map(|service| service.full_name().to_owned())
        .collect();
    names.push(String::new());
    for name in &names {
        reporter
            .set_service_status(name, ServingStatus::Serving)
            .await;
    }
    tokio::spawn(async move {
        gateway.shutdown.cancelled().await;
        for name in &names {
            reporter
                .set_service_status(name, ServingStatus::NotServing)
                .await;
        }
    });
    Ok(grpc::mount(service))
}
