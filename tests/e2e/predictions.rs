//! Random edits over random policies: every certain effect happens, and nothing else changes.
//!
//! Each `lane` is a namespace. It makes `edits` of random `objects`, reads its `state` once the
//! `sentinel` shows that Karmada has settled, and holds the answer's `impact` against that by `rule`.
//!
//! | Variable | Sets |
//! |---|---|
//! | `PREDICTION_SEED` | The seed of the edits |
//! | `PREDICTION_EDITS` | How many edits are made, at least |
//! | `RECORD_PREDICTIONS` | A folder for `cases.jsonl`, a varied choice of the `cases` that held |

mod cases;
mod edits;
mod lane;
mod objects;
#[path = "../../model/tests/recorded/rule.rs"]
mod rule;
mod sentinel;
mod state;
mod tally;

use std::path::Path;

use anyhow::{Context, ensure};
use fastrand::Rng;
use futures::future::{join_all, try_join_all};

use self::edits::Edit;
use self::lane::Lane;
use self::objects::{TIER_LABEL, TIERS};
use self::sentinel::Sentinel;
use self::tally::Tally;
use crate::support::*;

const SEED: u64 = 1;
const EDITS: u64 = 500;
const LANES: usize = 12;
/// These reach every lane at once, so they come last, one at a time.
const CLUSTER_EDITS: usize = 4;

pub fn register(suite: &mut Suite) {
    suite.phase = Phase::Alone;
    tests!(suite, [random_edits_do_what_was_predicted_on_real_karmada]);
}

async fn random_edits_do_what_was_predicted_on_real_karmada(world: &World) -> Result<()> {
    let seed = setting("PREDICTION_SEED", SEED)?;
    let edits = setting("PREDICTION_EDITS", EDITS)?;
    label_clusters(world, [TIERS[0], TIERS[0], TIERS[1]].map(Some)).await?;
    let outcome = run(world, Rng::with_seed(seed), usize::try_from(edits)?).await;
    label_clusters(world, [None; 3]).await?;
    let tally = outcome?;

    let certain: usize = tally.certain.values().sum();
    println!(
        "seed {seed}: {} edits, {certain} certain effects checked {:?}, {} uncertain, {} failures",
        tally.edits, tally.certain, tally.uncertain, tally.failures
    );
    if let Some(folder) = std::env::var_os("RECORD_PREDICTIONS") {
        cases::write(
            &Path::new(&folder).join("cases.jsonl"),
            &cases::varied(tally.true_cases),
        )?;
    }
    let false_cases = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mispredicted.jsonl");
    cases::write(&false_cases, &tally.false_cases)?;
    ensure!(
        tally.failures == 0,
        "see the failures above; their cases are in {}",
        false_cases.display()
    );
    // A model that called everything uncertain would never be wrong.
    ensure!(
        certain >= tally.edits / 2 && certain >= 2 * tally.uncertain,
        "too few effects were certain"
    );
    if edits >= EDITS {
        for sort in [
            "created", "updated", "deleted", "released", "blocked", "paused",
        ] {
            ensure!(
                tally.certain.contains_key(sort),
                "no certain effect was {sort}"
            );
        }
    }
    Ok(())
}

async fn run(world: &World, mut rng: Rng, edits: usize) -> Result<Tally> {
    let client = world.admin(Transport::Rest).await?;
    let sentinel = Sentinel::new(world).await?;
    let clusters = read_clusters(world).await?;
    let lanes = (0..LANES).map(|index| Lane::new(world, &sentinel, &clusters, index, rng.fork()));
    let mut lanes = try_join_all(lanes).await?;

    let work = lanes.iter_mut().map(async |lane| {
        for _ in 0..edits.div_ceil(LANES) {
            if let Err(error) = lane.step(&client).await {
                return lane.fail(format!("{error:#}"));
            }
        }
    });
    join_all(work).await;
    let mut total = Tally::default();
    if let Err(error) = edit_clusters(world, &client, &mut lanes, &mut rng).await {
        println!("the edits of Clusters stopped: {error:#}");
        total.failures += 1;
    }
    total.edits += CLUSTER_EDITS;
    for lane in lanes {
        lane.remove().await?;
        total.add(lane.tally);
    }
    Ok(total)
}

async fn edit_clusters(
    world: &World,
    client: &Client,
    lanes: &mut [Lane<'_>],
    rng: &mut Rng,
) -> Result<()> {
    try_join_all(lanes.iter_mut().map(Lane::expect_rest)).await?;
    for _ in 0..CLUSTER_EDITS {
        let clusters = read_clusters(world).await?;
        for lane in lanes.iter_mut() {
            lane.surroundings.clusters.clone_from(&clusters);
        }
        let edit = Edit::relabel(&clusters[rng.usize(..clusters.len())]);
        let answer = edit.send(client).await?;
        try_join_all(lanes.iter_mut().map(|lane| lane.judge(&edit, &answer))).await?;
        try_join_all(lanes.iter_mut().map(Lane::expect_rest)).await?;
    }
    Ok(())
}

async fn read_clusters(world: &World) -> Result<Vec<Value>> {
    try_join_all(MEMBERS.map(async |member| world.plane().get(&cluster_path(member)).await)).await
}

async fn label_clusters(world: &World, tiers: [Option<&str>; 3]) -> Result<()> {
    for (member, tier) in MEMBERS.into_iter().zip(tiers) {
        let patch = json!({"metadata": {"labels": {TIER_LABEL: tier}}});
        world
            .plane()
            .merge_patch(&cluster_path(member), &patch)
            .await?;
    }
    Ok(())
}

fn cluster_path(name: &str) -> String {
    format!("/apis/cluster.karmada.io/v1alpha1/clusters/{name}")
}

fn setting(name: &str, default: u64) -> Result<u64> {
    match std::env::var(name) {
        Ok(value) => value
            .parse()
            .with_context(|| format!("{name} must be a whole number")),
        Err(_) => Ok(default),
    }
}
