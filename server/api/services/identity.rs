use async_trait::async_trait;
use karmada_gateway_proto::v1::identity_service_server::{IdentityService, IdentityServiceServer};
use karmada_gateway_proto::v1::{Identity, WhoAmIRequest};
use tonic::Request;

use super::Service;
use crate::api::authenticate::session;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount};
use crate::api::rest::{Call, Route};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(IdentityServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![Route::get(
        "/v1/whoami",
        "WhoAmI",
        async |call: Call, _: WhoAmIRequest| Ok(call.session.identity()),
    )]
}

#[async_trait]
impl IdentityService for Gateway {
    async fn who_am_i(&self, mut request: Request<WhoAmIRequest>) -> Answer<Identity> {
        Ok(session(request.extensions_mut())?.identity().into())
    }
}
