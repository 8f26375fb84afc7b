use super::Service;

pub const SERVICE: Service = Service {
    routes: Vec::new,
    grpc: |_| axum::Router::new(),
};
