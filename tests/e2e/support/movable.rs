//! Workloads that Karmada places, and what must hold of them before and after a move.

use std::collections::BTreeMap;

use anyhow::ensure;
use karmada_gateway_sandbox::{Census, Cluster};

use super::*;

pub struct Movable<'a> {
    pub namespace: String,
    pub client: Client,
    pub members: Vec<(String, &'a Cluster)>,
    world: &'a World,
}

/// A placement that lists clusters.
pub fn listed_in(clusters: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters}})
}

/// A placement that divides replicas by these weights, or with none by room.
pub fn divided(clusters: &[&str], weights: &[u32]) -> Value {
    let list: Value = clusters
        .iter()
        .zip(weights)
        .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}))
        .collect();
    let preference = if weights.is_empty() {
        json!({"dynamicWeight": "AvailableReplicas"})
    } else {
        json!({"staticWeightList": list})
    };
    let scheduling = json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted", "weightPreference": preference});
    with(
        &listed_in(clusters),
        json!({"replicaScheduling": scheduling}),
    )
}

/// A Deployment or a StatefulSet whose pods need the ConfigMap `settings`.
pub fn workload(kind: &str, name: &str, replicas: u32) -> Value {
    let mut workload = deployment(
        name,
        json!([{"name": "main", "image": "web:1", "envFrom": [{"configMapRef": {"name": "settings"}}]}]),
    );
    workload["metadata"]["labels"] = json!({"app": name});
    (workload["kind"], workload["spec"]["replicas"]) = (kind.into(), replicas.into());
    workload
}

impl<'a> Movable<'a> {
    /// A namespace that every member has, with the template `settings`.
    pub async fn new(world: &'a World) -> Result<Self> {
        let it = Self::of(world, &Propagated::new(world).await?.namespace).await?;
        it.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}))
            .await?;
        Ok(it)
    }

    pub async fn of(world: &'a World, namespace: &str) -> Result<Self> {
        let members = MEMBERS
            .iter()
            .map(|name| ((*name).to_owned(), world.member(name)))
            .collect();
        Ok(Self {
            namespace: namespace.to_owned(),
            client: world.admin(Transport::Rest).await?,
            members,
            world,
        })
    }

    pub async fn put(&self, mut object: Value) -> Result<Value> {
        if object["kind"] != "ClusterPropagationPolicy" {
            object["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        self.world.plane().apply_object(&object).await
    }

    pub async fn policy(&self, kind: &str, name: &str, spec: Value) -> Result<Value> {
        self.put(json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})).await
    }

    /// Creates a workload under a policy of its own, which takes its dependencies along.
    pub async fn deploy(&self, workload: Value, placement: Value, settings: Value) -> Result<()> {
        let name = workload["metadata"]["name"].as_str().unwrap();
        let selector = json!({"apiVersion": "apps/v1", "kind": workload["kind"], "name": name});
        let spec =
            json!({"resourceSelectors": [selector], "placement": placement, "propagateDeps": true});
        self.policy("PropagationPolicy", name, with(&spec, settings))
            .await?;
        self.put(workload).await.map(drop)
    }

    /// From now on, the pods of this app never start in a cluster.
    pub async fn jam(&self, name: &str, cluster: &str) -> Result<()> {
        let gate = json!({"plaintext": [{"path": "/spec/template/spec/schedulingGates", "operator": "add", "value": [{"name": "example.com/never"}]}]});
        let spec = json!({"resourceSelectors": [Propagated::selector(name)], "overrideRules": [{"targetCluster": {"clusterNames": [cluster]}, "overriders": gate}]});
        self.policy("OverridePolicy", &format!("{name}-jam"), spec)
            .await
            .map(drop)
    }

    pub fn path(&self, collection: &str) -> String {
        let (root, plural) = collection.rsplit_once('/').unwrap();
        format!("{root}/namespaces/{}/{plural}", self.namespace)
    }

    pub fn request(&self, object: &str, fields: Value) -> Value {
        let (kind, name) = object.split_once('/').unwrap();
        with(
            &json!({"workload": {"type": kind, "namespace": self.namespace, "name": name}}),
            fields,
        )
    }

    pub async fn census(&self) -> Result<Census> {
        Census::start(
            self.members.iter().map(|(_, member)| *member),
            &self.namespace,
        )
        .await
    }

    /// By name, each member's objects as `cluster`, with `:ready` for a workload and `!` if it is unmanaged.
    pub async fn layout(&self) -> Result<Value> {
        let mut layout = BTreeMap::<String, Vec<_>>::new();
        for (cluster, member) in &self.members {
            for collection in [
                "/apis/apps/v1/deployments",
                "/apis/apps/v1/statefulsets",
                "/api/v1/configmaps",
                "/api/v1/services",
                "/api/v1/persistentvolumeclaims",
            ] {
                for object in member.get(&self.path(collection)).await?["items"]
                    .as_array()
                    .unwrap()
                {
                    let ready = object["spec"]["replicas"].as_u64().map(|_| {
                        format!(
                            ":{}",
                            object["status"]["readyReplicas"].as_u64().unwrap_or(0)
                        )
                    });
                    let mark = if object["metadata"]["labels"]["karmada.io/managed"] == "true" {
                        ""
                    } else {
                        "!"
                    };
                    let name = object["metadata"]["name"].as_str().unwrap().to_owned();
                    layout
                        .entry(name)
                        .or_default()
                        .push(format!("{cluster}{}{mark}", ready.unwrap_or_default()));
                }
            }
        }
        layout.remove("kube-root-ca.crt");
        Ok(layout
            .into_iter()
            .map(|(name, copies)| (name, copies.join(" ")))
            .collect())
    }

    pub async fn until(&self, layout: Value) -> Result<()> {
        wait::until(&format!("the layout {layout}"), || async {
            let seen = self.layout().await?;
            ensure!(seen == layout, "it is {seen}");
            Ok(Some(()))
        })
        .await
    }

    /// The UID of each pod that is not on its way out.
    pub async fn pods(&self) -> Result<Vec<String>> {
        let mut uids = Vec::new();
        for (_, member) in &self.members {
            let mut pods = member.get(&self.path("/api/v1/pods")).await?["items"].take();
            pods.as_array_mut()
                .unwrap()
                .retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            uids.extend(
                column(&pods, "/metadata/uid")
                    .into_iter()
                    .map(str::to_owned),
            );
        }
        Ok(uids)
    }

    pub async fn until_pods(&self, uids: &[String]) -> Result<()> {
        wait::until("the first pods, and no other", || async {
            Ok((self.pods().await? == uids).then_some(()))
        })
        .await
    }

    /// Each policy's placement, by its name.
    pub async fn placements(&self) -> Result<Value> {
        let policies = self
            .list("/apis/policy.karmada.io/v1alpha1/propagationpolicies")
            .await?;
        Ok(policies
            .as_array()
            .unwrap()
            .iter()
            .map(|policy| {
                (
                    policy["metadata"]["name"].as_str().unwrap(),
                    policy["spec"]["placement"].clone(),
                )
            })
            .collect())
    }

    pub async fn list(&self, collection: &str) -> Result<Value> {
        Ok(self.world.plane().get(&self.path(collection)).await?["items"].take())
    }

    /// A job that has ended leaves these objects, and no pin or suspension.
    pub async fn assert_settled(&self, layout: Value) -> Result<()> {
        for binding in self
            .list("/apis/work.karmada.io/v1alpha2/resourcebindings")
            .await?
            .as_array()
            .unwrap()
        {
            let mut leaders = binding["spec"]["requiredBy"]
                .as_array()
                .into_iter()
                .flatten();
            assert!(
                leaders.all(|entry| entry["name"] != binding["metadata"]["name"])
                    && !binding.to_string().contains("moved-by"),
                "{binding}"
            );
            assert_eq!(
                binding["spec"]["suspension"]["scheduling"],
                Value::Null,
                "{binding}"
            );
        }
        for policy in self
            .list("/apis/policy.karmada.io/v1alpha1/propagationpolicies")
            .await?
            .as_array()
            .unwrap()
        {
            assert!(
                !policy["spec"]["suspension"]
                    .to_string()
                    .contains("dispatching"),
                "{policy}"
            );
        }
        let seen = self.layout().await?;
        let without_counts = |layout: &Value| {
            layout
                .to_string()
                .split(':')
                .map(|part| part.trim_start_matches(char::is_numeric).to_owned())
                .collect::<String>()
        };
        assert_eq!(without_counts(&seen), without_counts(&layout));
        self.until(layout).await
    }

    /// Waits until a job, as JSON text, has this part.
    pub async fn until_job(&self, job: &Value, part: &str) -> Result<Value> {
        wait::until(&format!("{part} in the job"), || async {
            let job = self.client.ok("GetJob", json!({"id": job["id"]})).await?;
            assert!(
                job.to_string().contains(part) || job["endedAt"].is_null(),
                "{part} is not in {job}"
            );
            Ok(Some(job).filter(|job| job.to_string().contains(part)))
        })
        .await
    }

    pub async fn roll_back(&self, job: &Value, fields: Value) -> Result<Value> {
        self.client
            .run("RollBackJob", with(&json!({"id": job["id"]}), fields))
            .await
    }
}
