//! A test double for the parts of Karmada that the gateway's tests need, dangers included.
//!
//! `api` serves Clusters, their proxy and the admission of policies. `controllers` carry a template
//! to a binding, a Work and a member. `rules` holds their decisions, free of I/O.

mod api;
mod controllers;
mod crds;
mod plane;
mod rules;

use std::sync::Arc;

use anyhow::Result;

use crate::{
    Cluster,
    controller::Task,
    fleet::{Servers, install_crd},
};
pub(crate) use api::{front_proxy_only, serve};
pub(crate) use crds::permissive_crds;
use plane::Plane;

pub(crate) const NAME: &str = "karmada-stand-in";

pub(crate) async fn start(servers: &Servers, control_plane: &Cluster) -> Result<Vec<Task>> {
    eprintln!("sandbox: Karmada is played by a stand-in; set KARMADA_BIN to run the real one");
    install_crd(control_plane, &crds::stored_cluster_crd()).await?;
    let plane = Arc::new(Plane::watch(control_plane));
    let mut tasks = api::start(servers, &plane).await?;
    tasks.extend(controllers::start(&plane, &servers.log(NAME))?);
    Ok(tasks)
}
