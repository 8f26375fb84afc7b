//! An application that runs in a member, and what must stay true of it.

use std::collections::BTreeMap;

use karmada_gateway_sandbox::Cluster;

use super::{MEMBERS, Result, Value, World, column, json, wait};

/// The value of the fixture's Secret, as text and in base64.
pub const PASSWORD: [&str; 2] = ["correct-horse-battery", "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5"];

pub const OTHER_PASSWORD: [&str; 2] = ["rotated-password", "cm90YXRlZC1wYXNzd29yZA=="];

const COLLECTIONS: [&str; 17] = [
    "/apis/autoscaling/v1/horizontalpodautoscalers",
    "/apis/rbac.authorization.k8s.io/v1/roles",
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
    "/api/v1/configmaps",
    "/api/v1/secrets",
    "/api/v1/serviceaccounts",
    "/api/v1/persistentvolumeclaims",
    "/api/v1/services",
    "/api/v1/pods",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/statefulsets",
    "/apis/apps/v1/controllerrevisions",
    "/apis/batch/v1/jobs",
    "/apis/batch/v1/cronjobs",
    "/apis/networking.k8s.io/v1/ingresses",
    "/apis/policy/v1/poddisruptionbudgets",
];

/// Each object's UID and content, by `collection/name`.
pub type Snapshot = BTreeMap<String, Value>;

pub struct App<'a> {
    pub namespace: String,
    pub member: &'a Cluster,
    /// The members that it must never reach.
    elsewhere: &'static [&'static str],
    world: &'a World,
}

impl<'a> App<'a> {
    /// The Deployment `web` in member1, with a dependency of every kind.
    pub async fn web(world: &'a World) -> Result<Self> {
        Self::install(world, include_str!("../fixtures/web.yaml"), 2).await
    }

    /// The Deployments `first` and `second`, which share the ConfigMap `common`.
    pub async fn pair(world: &'a World) -> Result<Self> {
        Self::install(world, include_str!("../fixtures/pair.yaml"), 2).await
    }

    /// Applies manifests in a new namespace of member1, and waits for so many running pods.
    pub async fn install(world: &'a World, manifests: &str, pods: usize) -> Result<Self> {
        let app = Self {
            namespace: world.unique("app"),
            member: world.member("member1"),
            elsewhere: &MEMBERS[1..],
            world,
        };
        app.start(manifests, pods).await
    }

    /// One namespace in member1 and member2, each with its own manifests and count of pods.
    pub async fn twins(world: &'a World, variants: [(&str, usize); 2]) -> Result<[Self; 2]> {
        let namespace = world.unique("app");
        let start = |index: usize| {
            let app = Self {
                namespace: namespace.clone(),
                member: world.member(MEMBERS[index]),
                elsewhere: &MEMBERS[2..],
                world,
            };
            app.start(variants[index].0, variants[index].1)
        };
        Ok(tokio::try_join!(start(0), start(1))?.into())
    }

    async fn start(self, manifests: &str, pods: usize) -> Result<Self> {
        let app = self;
        app.member
            .create(
                "/api/v1/namespaces",
                &json!({"metadata": {"name": app.namespace}}),
            )
            .await?;
        app.apply(app.member, manifests).await?;
        wait::until("the app to settle", || async {
            let phases = async |collection| {
                anyhow::Ok(
                    column(&app.list(app.member, collection).await?, "/status/phase").join(" "),
                )
            };
            let are_running = phases("/api/v1/pods").await? == vec!["Running"; pods].join(" ");
            let are_bound = !phases("/api/v1/persistentvolumeclaims")
                .await?
                .contains("Pending");
            let generated = [
                "/api/v1/configmaps/kube-root-ca.crt",
                "/api/v1/serviceaccounts/default",
            ];
            let snapshot = app.snapshot().await?;
            Ok((are_running
                && are_bound
                && generated.iter().all(|key| snapshot.contains_key(*key)))
            .then_some(()))
        })
        .await?;
        Ok(app)
    }

    pub async fn set_image(&self, cluster: &Cluster, deployment: &str, image: &str) -> Result<()> {
        let mut containers = cluster.get(&self.deployment(deployment)).await?["spec"]["template"]["spec"]["containers"].take();
        containers[0]["image"] = image.into();
        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        cluster
            .merge_patch(&self.deployment(deployment), &patch)
            .await
            .map(drop)
    }

    /// The image of a Deployment in the member.
    pub async fn image(&self, deployment: &str) -> Result<Value> {
        Ok(self.member.get(&self.deployment(deployment)).await?["spec"]["template"]["spec"]["containers"][0]["image"].take())
    }

    /// Applies manifests in which `NAMESPACE` stands for this app's.
    pub async fn apply(&self, cluster: &Cluster, manifests: &str) -> Result<()> {
        cluster
            .apply(&manifests.replace("NAMESPACE", &self.namespace))
            .await
    }

    /// Creates the app's namespace on the control plane, where it reaches no member.
    pub async fn create_plane_namespace(&self) -> Result<()> {
        let metadata = json!({"name": self.namespace, "labels": {"namespace.karmada.io/skip-auto-propagation": "true"}});
        self.world
            .plane()
            .create("/api/v1/namespaces", &json!({"metadata": metadata}))
            .await
            .map(drop)
    }

    /// The request that migrates these `type/name` objects.
    pub fn request(&self, resources: &[&str]) -> Value {
        let resources = resources
            .iter()
            .map(|resource| resource.split_once('/').unwrap());
        let resources: Vec<_> = resources
            .map(|(kind, name)| json!({"type": kind, "name": name}))
            .collect();
        json!({"clusters": [self.member.name()], "namespace": self.namespace, "resources": resources})
    }

    /// The request that migrates the whole namespace.
    pub fn whole(&self) -> Value {
        json!({"clusters": [self.member.name()], "namespace": self.namespace, "all": true})
    }

    pub fn policy(&self, name: &str) -> String {
        format!(
            "{}/{name}",
            self.path("/apis/policy.karmada.io/v1alpha1/propagationpolicies")
        )
    }

    /// Waits until the Works, as JSON text, have or lack this part.
    pub async fn until_works(&self, have: bool, part: &str) -> Result<()> {
        wait::until(&format!("{part} to change in the Works"), || async {
            Ok((json!(self.works().await?).to_string().contains(part) == have).then_some(()))
        })
        .await
    }

    /// Suspends a migrated Deployment's policy as kubectl would, and leaves a new image pending.
    pub async fn hold_an_edit(&self, name: &str, image: &str) -> Result<()> {
        let plane = self.world.plane();
        let suspension = json!({"spec": {"suspension": {"dispatching": true}}});
        plane
            .merge_patch(&self.policy(&format!("{name}-deployment")), &suspension)
            .await?;
        wait::until("the pause", || async {
            let works = self.works().await?;
            Ok(works
                .iter()
                .all(|work| work["spec"]["suspendDispatching"] == true)
                .then_some(()))
        })
        .await?;
        self.set_image(plane, name, image).await?;
        self.until_works(true, image).await
    }

    /// Rolls a migration back, and sees that the app is as it was and the control plane has nothing of it.
    pub async fn assert_rolls_back(
        &self,
        client: &super::Client,
        job: &Value,
        before: &Snapshot,
    ) -> Result<()> {
        self.assert_unchanged(before).await?;
        client.run("RollBackJob", json!({"id": job["id"]})).await?;
        assert_eq!(
            (self.managed().await?, self.on_plane().await?),
            (vec![], vec![])
        );
        self.assert_unchanged(before).await
    }

    /// A collection such as `/api/v1/pods`, within the app's namespace.
    pub fn path(&self, collection: &str) -> String {
        let (root, plural) = collection.rsplit_once('/').unwrap();
        format!("{root}/namespaces/{}/{plural}", self.namespace)
    }

    pub fn deployment(&self, name: &str) -> String {
        format!("{}/{name}", self.path("/apis/apps/v1/deployments"))
    }

    pub async fn list(&self, cluster: &Cluster, collection: &str) -> Result<Value> {
        Ok(cluster.get(&self.path(collection)).await?["items"].take())
    }

    async fn objects(&self, cluster: &Cluster) -> Result<Snapshot> {
        let mut objects = Snapshot::new();
        for collection in COLLECTIONS {
            for object in self.list(cluster, collection).await?.as_array().unwrap() {
                objects.insert(
                    format!(
                        "{collection}/{}",
                        object["metadata"]["name"].as_str().unwrap()
                    ),
                    object.clone(),
                );
            }
        }
        Ok(objects)
    }

    /// What a migration must leave exactly as it is, pods and revisions included.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut objects = self.objects(self.member).await?;
        for object in objects.values_mut() {
            object["metadata"] = object["metadata"]["uid"].take();
            object["status"].take();
        }
        Ok(objects)
    }

    /// `plural/name` of each object that Karmada manages in the member.
    pub async fn managed(&self) -> Result<Vec<String>> {
        let objects = self.objects(self.member).await?.into_iter();
        let managed = objects
            .filter(|(_, object)| object["metadata"]["labels"]["karmada.io/managed"] == "true");
        let mut names: Vec<_> = managed
            .map(|(key, _)| key.rsplit_once("v1/").unwrap().1.to_owned())
            .collect();
        names.sort();
        Ok(names)
    }

    pub async fn assert_unchanged(&self, before: &Snapshot) -> Result<()> {
        let now = self.snapshot().await?;
        assert_eq!(Vec::from_iter(now.keys()), Vec::from_iter(before.keys()));
        for (key, object) in before {
            assert_eq!(&now[key], object, "{key} has changed");
        }
        for other in self.elsewhere {
            let namespace = self
                .world
                .member(other)
                .get_opt(&format!("/api/v1/namespaces/{}", self.namespace))
                .await?;
            assert_eq!(namespace, None, "the app has reached {other}");
        }
        Ok(())
    }

    /// Everything that a job has made, or Karmada has made of it, apart from the namespace.
    pub async fn on_plane(&self) -> Result<Vec<String>> {
        let plane = self.world.plane();
        let mut found: Vec<_> = self.objects(plane).await?.into_values().collect();
        for plural in ["propagationpolicies", "overridepolicies"] {
            found.extend(
                self.list(plane, &format!("/apis/policy.karmada.io/v1alpha1/{plural}"))
                    .await?
                    .as_array()
                    .unwrap()
                    .clone(),
            );
        }
        found.retain(|object| {
            object["metadata"]["annotations"]["gateway.karmada.io/job"].is_string()
        });
        found.extend(
            self.list(plane, "/apis/work.karmada.io/v1alpha2/resourcebindings")
                .await?
                .as_array()
                .unwrap()
                .clone(),
        );
        found.extend(self.works().await?);
        Ok(column(&found.into(), "/metadata/name")
            .into_iter()
            .map(str::to_owned)
            .collect())
    }

    pub async fn works(&self) -> Result<Vec<Value>> {
        self.world.works_for(&self.namespace).await
    }
}
