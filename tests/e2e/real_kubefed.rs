//! The converter and the hand-over, judged by KubeFed's own controller.
//!
//! It runs on member2, which is one of its members too, and calls member3 `west`.

use std::collections::BTreeMap;

use anyhow::ensure;
use karmada_gateway_sandbox::KubeFed;

use crate::kubefed::{FEDERATED, apply_converted, stage_converted};
use crate::support::*;

const HOST: &str = "member2";
const RENAMING: [&str; 1] = ["west=member3"];
const TIER: &str = "kubefed-tier";
const COLLECTIONS: [(&str, &str); 5] = [
    ("/api/v1", "configmaps"),
    ("/api/v1", "secrets"),
    ("/api/v1", "services"),
    ("/api/v1", "serviceaccounts"),
    ("/apis/apps/v1", "deployments"),
];

/// By `member/plural/name`.
type Copies = BTreeMap<String, Value>;

#[derive(Clone, Copy, Debug)]
enum Fixture {
    App,
    Rules,
}

impl Fixture {
    fn manifests(self, namespace: &str) -> String {
        let text = match self {
            Self::App => FEDERATED,
            Self::Rules => include_str!("fixtures/federated-cases.yaml"),
        };
        text.replace("NAMESPACE", namespace)
            .replace("member3", "west")
    }

    /// How many copies KubeFed makes, and how many pods they run.
    fn size(self) -> (usize, usize) {
        match self {
            Self::App => (3, 3),
            Self::Rules => (14, 6),
        }
    }

    /// The copies that Karmada does not make, since a preference gives them no replicas.
    fn empty_copies(self) -> &'static [&'static str] {
        match self {
            Self::App => &[],
            Self::Rules => &["member2/deployments/divided"],
        }
    }

    /// What a hand-over leaves to KubeFed.
    fn unplaced(self) -> &'static [&'static str] {
        match self {
            Self::App => &[],
            Self::Rules => &["nowhere", "unplaced"],
        }
    }
}

pub fn register(suite: &mut Suite) {
    suite
        .unrunnable
        .extend(KubeFed::home().is_none().then_some("real_kubefed"));
    // KubeFed takes its label off whatever it does not know, in every namespace.
    suite.phase = Phase::Alone;
    each!(
        suite,
        [Fixture::App, Fixture::Rules],
        [
            converted_manifests_give_the_same_copies_on_real_karmada,
            the_manuals_way_out_keeps_every_pod_on_real_karmada,
        ]
    );
}

/// Runs a test once KubeFed has placed the fixture in a new namespace.
async fn with_kubefed(
    world: &World,
    fixture: Fixture,
    test: impl AsyncFnOnce(&str) -> Result<()>,
) -> Result<()> {
    let label_edges = async |tier: Value| {
        for name in ["member1", "member3"] {
            let path = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{name}");
            world
                .plane()
                .merge_patch(&path, &json!({"metadata": {"labels": {TIER: tier}}}))
                .await?;
        }
        anyhow::Ok(())
    };
    let members = [
        (world.member("member1"), "member1", json!({TIER: "edge"})),
        (world.member("member2"), "member2", json!({})),
        (world.member("member3"), "west", json!({TIER: "edge"})),
    ];
    let _kubefed = KubeFed::start(world.member(HOST), &members).await?;
    let namespace = world.unique("fed");
    world
        .member(HOST)
        .apply(&fixture.manifests(&namespace))
        .await?;
    wait::until("KubeFed to place the fixture", || async {
        let size = (
            copies(world, &namespace).await?.len(),
            pods(world, &namespace).await?.len(),
        );
        ensure!(size == fixture.size(), "there are {size:?} copies and pods");
        Ok(Some(()))
    })
    .await?;
    label_edges("edge".into()).await?;
    let outcome = test(&namespace).await;
    label_edges(Value::Null).await?;
    outcome
}

async fn list(
    world: &World,
    member: &str,
    (root, plural): (&str, &str),
    namespace: &str,
) -> Result<Value> {
    let path = format!("{root}/namespaces/{namespace}/{plural}");
    Ok(world.member(member).get(&path).await?["items"].take())
}

/// All but what Kubernetes puts in every namespace.
async fn copies(world: &World, namespace: &str) -> Result<Copies> {
    let mut copies = Copies::new();
    for member in MEMBERS {
        for collection in COLLECTIONS {
            for object in list(world, member, collection, namespace)
                .await?
                .as_array()
                .unwrap()
            {
                let name = object["metadata"]["name"].as_str().unwrap();
                if !["default", "kube-root-ca.crt"].contains(&name) {
                    copies.insert(format!("{member}/{}/{name}", collection.1), object.clone());
                }
            }
        }
    }
    Ok(copies)
}

/// The UIDs of the pods that run and are not being deleted.
async fn pods(world: &World, namespace: &str) -> Result<Vec<Value>> {
    let mut uids = Vec::new();
    for member in MEMBERS {
        let pods = list(world, member, ("/api/v1", "pods"), namespace).await?;
        let running = pods.as_array().unwrap().iter().filter(|pod| {
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
        });
        uids.extend(running.map(|pod| pod["metadata"]["uid"].clone()));
    }
    Ok(uids)
}

/// Without the status and the controllers' marks. `identity` keeps what a member allocates, and the UID.
fn contents(mut copies: Copies, identity: bool) -> Copies {
    for object in copies.values_mut() {
        let metadata = object["metadata"].take();
        let own = |map: &str| {
            let mut entries = metadata[map].as_object().cloned().unwrap_or_default();
            entries
                .retain(|key, _| !key.contains("karmada.io/") && !key.starts_with("kubefed.io/"));
            entries.remove("deployment.kubernetes.io/revision");
            entries.remove("kubectl.kubernetes.io/last-applied-configuration");
            entries
        };
        object["metadata"] = json!({"labels": own("labels"), "annotations": own("annotations")});
        object["status"].take();
        if identity {
            object["metadata"]["uid"] = metadata["uid"].clone();
            continue;
        }
        for allocated in [
            "/spec/clusterIP",
            "/spec/clusterIPs",
            "/spec/ports/0/nodePort",
        ] {
            object.pointer_mut(allocated).map(Value::take);
        }
    }
    copies
}

fn require_same(found: &Copies, wanted: &Copies) -> Result<()> {
    ensure!(
        found.keys().eq(wanted.keys()),
        "{:?} are not {:?}",
        found.keys(),
        wanted.keys()
    );
    for (key, object) in wanted {
        ensure!(
            found[key] == *object,
            "{key} is {}, and not {object}",
            found[key]
        );
    }
    Ok(())
}

/// How many copies have KubeFed's label, and how many Karmada's.
async fn managed(world: &World, namespace: &str) -> Result<[usize; 2]> {
    let copies = copies(world, namespace).await?;
    Ok(["kubefed.io/managed", "karmada.io/managed"].map(|label| {
        copies
            .values()
            .filter(|copy| copy["metadata"]["labels"][label] == "true")
            .count()
    }))
}

async fn converted_manifests_give_the_same_copies_on_real_karmada(
    world: &World,
    fixture: Fixture,
) -> Result<()> {
    with_kubefed(world, fixture, async |federated| {
        let (client, converted) = (world.admin(Transport::Rest).await?, world.unique("fed"));
        let request =
            json!({"manifests": fixture.manifests(&converted), "renameClusters": RENAMING});
        let conversion = apply_converted(&client, request).await?;
        assert_eq!(conversion["lossy"], false, "{}", conversion["findings"]);
        let mut wanted = contents(copies(world, federated).await?, false);
        for key in fixture.empty_copies() {
            assert_eq!(wanted.remove(*key).unwrap()["spec"]["replicas"], 0);
            assert_mentions(&conversion["findings"], "a copy with no replicas");
        }
        wait::until("Karmada to make what KubeFed made", || async {
            require_same(&contents(copies(world, &converted).await?, false), &wanted).map(Some)
        })
        .await
    })
    .await
}

async fn the_manuals_way_out_keeps_every_pod_on_real_karmada(
    world: &World,
    fixture: Fixture,
) -> Result<()> {
    with_kubefed(world, fixture, async |namespace| {
        let (client, count) = (world.admin(Transport::Rest).await?, fixture.size().0);
        let before = contents(copies(world, namespace).await?, true);
        let running = pods(world, namespace).await?;
        let require_undisturbed = async || {
            assert_eq!(pods(world, namespace).await?, running);
            require_same(&contents(copies(world, namespace).await?, true), &before)
        };
        assert_eq!(managed(world, namespace).await?, [count, 0]);

        let request =
            json!({"host": HOST, "namespace": namespace, "all": true, "renameClusters": RENAMING});
        let job = client.run("CreateHandover", request).await?;
        assert_eq!(managed(world, namespace).await?, [0, count]);
        require_undisturbed().await?;
        let federated = async |plural: &str| {
            let collection = (
                "/apis/types.kubefed.io/v1beta1",
                &*format!("federated{plural}"),
            );
            let objects = list(world, HOST, collection, namespace).await?;
            anyhow::Ok(Vec::from_iter(
                column(&objects, "/metadata/name")
                    .into_iter()
                    .map(str::to_owned),
            ))
        };
        let mut left = Vec::new();
        for (_, plural) in COLLECTIONS {
            left.extend(federated(plural).await?);
        }
        assert_eq!(left, fixture.unplaced());
        assert_eq!(federated("namespaces").await?.is_empty(), left.is_empty());

        client.run("RollBackJob", json!({"id": job["id"]})).await?;
        assert_eq!(managed(world, namespace).await?, [0, 0]);
        let count = count - fixture.empty_copies().len();
        let request =
            json!({"manifests": fixture.manifests(namespace), "renameClusters": RENAMING});
        stage_converted(&client, &request, namespace, count).await?;
        apply_converted(&client, request).await?;
        wait::until("the adoption", || async {
            Ok((managed(world, namespace).await? == [0, count]).then_some(()))
        })
        .await?;
        require_undisturbed().await
    })
    .await
}
