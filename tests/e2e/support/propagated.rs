//! A namespace on the control plane whose objects Karmada sends to members.

use std::collections::BTreeMap;

use karmada_gateway_sandbox::Cluster;

use super::{MEMBERS, Result, Value, World, column, json, wait, with};

pub struct Propagated<'a> {
    pub namespace: String,
    world: &'a World,
}

impl<'a> Propagated<'a> {
    /// The namespace exists in each member beforehand, so Karmada manages it in none.
    pub async fn new(world: &'a World) -> Result<Self> {
        let namespace = world.unique("sent");
        let metadata = json!({"name": namespace, "labels": {"namespace.karmada.io/skip-auto-propagation": "true"}});
        for cluster in world.fleet.members().iter().chain([world.plane()]) {
            cluster
                .create("/api/v1/namespaces", &json!({"metadata": metadata}))
                .await?;
        }
        Ok(Self { namespace, world })
    }

    /// Karmada creates the namespace in each member, and will delete it there.
    pub async fn with_managed_namespace(world: &'a World) -> Result<Self> {
        let namespace = world.unique("sent");
        world
            .plane()
            .create(
                "/api/v1/namespaces",
                &json!({"metadata": {"name": namespace}}),
            )
            .await?;
        let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
        for member in MEMBERS {
            wait::until("the namespace to arrive", || {
                world.member(member).get_opt(&account)
            })
            .await?;
        }
        Ok(Self { namespace, world })
    }

    /// Applies an object, which needs no namespace of its own.
    pub async fn put(&self, cluster: &Cluster, mut object: Value) -> Result<Value> {
        object["metadata"]["namespace"] = self.namespace.as_str().into();
        cluster.apply_object(&object).await
    }

    pub async fn policy(&self, kind: &str, name: &str, spec: Value) -> Result<Value> {
        let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.put(self.world.plane(), policy).await
    }

    /// A PropagationPolicy for the Deployment of the same name, with these further settings.
    pub async fn place(&self, name: &str, clusters: &[&str], settings: Value) -> Result<Value> {
        let spec = json!({"resourceSelectors": [Self::selector(name)], "placement": {"clusterAffinity": {"clusterNames": clusters}}});
        self.policy("PropagationPolicy", name, with(&spec, settings))
            .await
    }

    /// Creates a Deployment of two replicas and its policy, and waits until it is ready in each cluster.
    pub async fn deploy(&self, name: &str, clusters: &[&str], settings: Value) -> Result<()> {
        self.place(name, clusters, settings).await?;
        self.put(self.world.plane(), Self::deployment(name)).await?;
        for cluster in clusters {
            self.until(cluster, name, |live| live["status"]["readyReplicas"] == 2)
                .await?;
        }
        Ok(())
    }

    /// Waits until a member's Deployment passes a test. An absent one is null.
    pub async fn until(
        &self,
        member: &str,
        name: &str,
        test: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        wait::until(&format!("{name} to change in {member}"), || async {
            let live = self.world.member(member).get_opt(&self.path(name)).await?;
            Ok(Some(live.unwrap_or_default()).filter(&test))
        })
        .await
    }

    /// Sets a template's image, to `images.example.com/app:<tag>`.
    pub async fn release(&self, name: &str, tag: &str) -> Result<()> {
        let mut containers = self.world.plane().get(&self.path(name)).await?["spec"]["template"]["spec"]["containers"].take();
        containers[0]["image"] = format!("images.example.com/app:{tag}").into();
        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        self.world
            .plane()
            .merge_patch(&self.path(name), &patch)
            .await
            .map(drop)
    }

    /// Sets a template's image, with pods that never start. The old ones stay available.
    pub async fn release_broken(&self, name: &str, tag: &str) -> Result<()> {
        self.set_gates(name, json!([{"name": "example.com/never"}]))
            .await?;
        self.release(name, tag).await
    }

    pub async fn set_gates(&self, name: &str, gates: Value) -> Result<()> {
        let patch = json!({"spec": {"template": {"spec": {"schedulingGates": gates}}}});
        self.world
            .plane()
            .merge_patch(&self.path(name), &patch)
            .await
            .map(drop)
    }

    /// The Secrets in which pauses keep their versions.
    pub async fn kept(&self) -> Result<Vec<Value>> {
        let path = format!(
            "/api/v1/namespaces/{}/secrets?labelSelector=gateway.karmada.io/pause",
            self.namespace
        );
        Ok(serde_json::from_value(
            self.world.plane().get(&path).await?["items"].take(),
        )?)
    }

    /// The image tag of a Deployment in member1 and in member2.
    pub async fn tags(&self, name: &str) -> Result<Vec<String>> {
        let mut tags = Vec::new();
        for member in &MEMBERS[..2] {
            let live = self
                .world
                .member(member)
                .get_opt(&self.path(name))
                .await?
                .unwrap_or_default();
            let image = live["spec"]["template"]["spec"]["containers"][0]["image"]
                .as_str()
                .unwrap_or_default();
            tags.push(image.rsplit(':').next().unwrap().to_owned());
        }
        Ok(tags)
    }

    /// The UID of every pod, in all members.
    pub async fn pods(&self) -> Result<Vec<String>> {
        let mut uids = Vec::new();
        for member in self.world.fleet.members() {
            let pods = member
                .get(&format!("/api/v1/namespaces/{}/pods", self.namespace))
                .await?;
            uids.extend(
                column(&pods["items"], "/metadata/uid")
                    .into_iter()
                    .map(str::to_owned),
            );
        }
        Ok(uids)
    }

    /// Each Work, by `Kind/name@member`.
    pub async fn works(&self) -> Result<BTreeMap<String, Value>> {
        let named = |work: Value| {
            let manifest = &work["spec"]["workload"]["manifests"][0];
            let [kind, name, space] = [
                &manifest["kind"],
                &manifest["metadata"]["name"],
                &work["metadata"]["namespace"],
            ]
            .map(|text| text.as_str().unwrap());
            let member = space.trim_start_matches("karmada-es-");
            (format!("{kind}/{name}@{member}"), work)
        };
        let works = self.world.works_for(&self.namespace).await?;
        Ok(works.into_iter().map(named).collect())
    }

    /// The names of the suspended Works.
    pub async fn held(&self) -> Result<Vec<String>> {
        let works = self.works().await?.into_iter();
        Ok(works
            .filter(|(_, work)| work["spec"]["suspendDispatching"] == true)
            .map(|(name, _)| name)
            .collect())
    }

    /// Waits until a Work, as JSON text, has this part.
    pub async fn until_work(&self, name: &str, part: &str) -> Result<()> {
        wait::until(&format!("{part} in the Work {name}"), || async {
            Ok(self
                .works()
                .await?
                .get(name)
                .filter(|work| work.to_string().contains(part))
                .map(drop))
        })
        .await
    }

    pub fn policy_path(&self, name: &str) -> String {
        format!(
            "/apis/policy.karmada.io/v1alpha1/namespaces/{}/propagationpolicies/{name}",
            self.namespace
        )
    }

    /// A request whose `workload` is a Deployment, with these further fields.
    pub fn workload(&self, name: &str, fields: Value) -> Value {
        with(&json!({"workload": self.request(name, json!({}))}), fields)
    }

    /// A request whose `policy` is a PropagationPolicy, with these further fields.
    pub fn under(&self, name: &str, fields: Value) -> Value {
        with(
            &json!({"policy": {"namespace": self.namespace, "name": name}}),
            fields,
        )
    }

    pub fn path(&self, deployment: &str) -> String {
        format!(
            "/apis/apps/v1/namespaces/{}/deployments/{deployment}",
            self.namespace
        )
    }

    /// A request that names a Deployment, with these further fields.
    pub fn request(&self, name: &str, fields: Value) -> Value {
        with(
            &json!({"type": "deploy", "name": name, "namespace": self.namespace}),
            fields,
        )
    }

    pub fn selector(name: &str) -> Value {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name})
    }

    pub fn deployment(name: &str) -> Value {
        let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "images.example.com/app:1"}]}});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": {"app": name}},
            "spec": {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": pod}})
    }
}
