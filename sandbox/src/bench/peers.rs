//! What the gateway is measured against.

use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::{
    FutureExt,
    future::{LocalBoxFuture, try_join_all},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    fixture::{Fixture, READER},
    objects::Objects,
    timing::{Contender, Download, printed},
};
use crate::{
    fleet::{CLUSTERS, SEARCH},
    mode,
    object::{Object, stub},
};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

/// One of Karmada's programs, if `KARMADA_BIN` holds it.
pub fn given(program: &str) -> Option<PathBuf> {
    Some(mode::karmada_bin()?.join(program)).filter(|path| path.is_file())
}

pub struct Karmadactl<'a> {
    pub fixture: &'a Fixture,
    pub program: PathBuf,
    pub command: &'static str,
}

impl Contender for Karmadactl<'_> {
    fn name(&self) -> String {
        format!("karmadactl {}", self.command)
    }

    fn run<'a>(&'a self, download: &'a mut Download) -> LocalBoxFuture<'a, Result<()>> {
        async move {
            download.add(
                printed(&self.program, &self.fixture.fleet, self.command)
                    .await?
                    .into_bytes(),
            );
            Ok(())
        }
        .boxed_local()
    }

    fn objects(&self, bodies: &[Vec<u8>]) -> Result<Objects> {
        let mut objects = Objects::default();
        for line in str::from_utf8(&bodies[0])?.lines().skip(1) {
            if let [namespace, name, cluster, ..] = Vec::from_iter(line.split_whitespace())[..] {
                objects.add(cluster, namespace, name);
            }
        }
        Ok(objects)
    }
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow, alias = "rows")]
    items: Vec<&'a RawValue>,
}

fn each_in(body: &[u8], mut visit: impl FnMut(Value)) -> Result<()> {
    for item in serde_json::from_slice::<List>(body)?.items {
        visit(serde_json::from_str(item.get())?);
    }
    Ok(())
}

/// The requests that a live read makes: for the list of members, and then to all of them at once.
/// Nothing is done to the answers.
pub struct BareFetch<'a> {
    fixture: &'a Fixture,
    http: reqwest::Client,
    path: String,
    accept: &'static str,
}

impl<'a> BareFetch<'a> {
    pub fn of(fixture: &'a Fixture, path: &str) -> Result<Self> {
        Ok(Self {
            http: fixture.fleet.http_client()?.http1_only().build()?,
            path: path.to_owned(),
            accept: "application/json",
            fixture,
        })
    }

    pub fn in_a_table(self) -> Self {
        Self {
            accept: TABLE,
            ..self
        }
    }
}

impl Contender for BareFetch<'_> {
    fn name(&self) -> String {
        format!("the bare fetch of {}", self.path)
    }

    fn run<'a>(&'a self, download: &'a mut Download) -> LocalBoxFuture<'a, Result<()>> {
        let (plane, keeps) = (self.fixture.fleet.control_plane(), download.keeps);
        let one = async move |(cluster, _): &(String, _)| {
            let request = plane.get_with(
                &self.http,
                &format!("{CLUSTERS}/{cluster}/proxy{}", self.path),
            );
            let mut part = Download {
                keeps,
                ..Default::default()
            };
            part.fetch(
                request
                    .header("accept", self.accept)
                    .header("impersonate-user", READER),
            )
            .await?;
            anyhow::Ok(part)
        };
        async move {
            Download::default()
                .fetch(plane.get_with(&self.http, CLUSTERS))
                .await?;
            for part in try_join_all(self.fixture.clusters.iter().map(|it| one(it))).await? {
                download.bytes += part.bytes;
                download.bodies.extend(part.bodies);
            }
            Ok(())
        }
        .boxed_local()
    }

    fn objects(&self, bodies: &[Vec<u8>]) -> Result<Objects> {
        let mut objects = Objects::default();
        for ((cluster, _), body) in self.fixture.clusters.iter().zip(bodies) {
            each_in(body, |item| match item.get("object").unwrap_or(&item) {
                whole if whole["spec"].is_object() => objects.add_whole(cluster, whole),
                head => objects.add(cluster, head.namespace(), head.name()),
            })?;
        }
        Ok(objects)
    }
}

/// A read of karmada-search's cache.
pub struct Search<'a> {
    fixture: &'a Fixture,
    http: reqwest::Client,
    path: String,
}

impl<'a> Search<'a> {
    /// Starts the server, has it cache every cluster's pods, and returns its process id.
    pub async fn start(fixture: &Fixture) -> Result<u32> {
        let program = given(SEARCH).context("KARMADA_BIN holds no karmada-search")?;
        let pid = fixture.fleet.start_search(&program).await?;
        let mut registry = stub("search.karmada.io/v1alpha1", "ResourceRegistry", "", "pods");
        registry["spec"] = json!({"targetCluster": {}, "resourceSelectors": [{"apiVersion": "v1", "kind": "Pod"}]});
        let registries = "/apis/search.karmada.io/v1alpha1/resourceregistries";
        fixture
            .fleet
            .control_plane()
            .create(registries, &registry)
            .await?;
        Ok(pid)
    }

    pub fn of(fixture: &'a Fixture, path: &str) -> Result<Self> {
        Ok(Self {
            http: fixture.fleet.http_client()?.http1_only().build()?,
            path: format!("/apis/search.karmada.io/v1alpha1/search/cache{path}"),
            fixture,
        })
    }
}

impl Contender for Search<'_> {
    fn name(&self) -> String {
        format!("karmada-search at {}", self.path)
    }

    fn run<'a>(&'a self, download: &'a mut Download) -> LocalBoxFuture<'a, Result<()>> {
        let request = self
            .fixture
            .fleet
            .control_plane()
            .get_with(&self.http, &self.path);
        download.fetch(request).boxed_local()
    }

    fn objects(&self, bodies: &[Vec<u8>]) -> Result<Objects> {
        let mut objects = Objects::default();
        each_in(&bodies[0], |pod| {
            let cluster =
                &pod["metadata"]["annotations"]["resource.karmada.io/cached-from-cluster"];
            objects.add_whole(cluster.text(), &pod);
        })?;
        Ok(objects)
    }
}
