use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const MEMBERS: [&str; 4] = ["a", "b", "c", "d"];

fn members() -> Vec<String> {
    MEMBERS.map(String::from).into()
}

fn only(names: &[&str]) -> ClusterSet {
    ClusterSet::Only(names.iter().map(|name| (*name).to_owned()).collect())
}

fn edit(policy: &mut Value, change: impl FnOnce(&mut Ledger)) {
    let mut ledger = Ledger::of(policy);
    change(&mut ledger);
    if let Some(patch) = ledger.patch(policy, &members()) {
        json_patch::merge(policy, &patch);
    }
}

fn by_hand(policy: &mut Value, held_in: &ClusterSet) {
    json_patch::merge(
        policy,
        &json!({"spec": {"suspension": held_in.suspension_patch()}}),
    );
}

fn held_in() -> impl Strategy<Value = ClusterSet> {
    proptest::sample::subsequence(members(), 0..=3).prop_map(|names| ClusterSet::requested(&names))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_order_of_pauses_and_resumes_holds_exactly_the_right_clusters(
        external in proptest::option::of(held_in()),
        steps in proptest::collection::vec((0..4_usize, any::<bool>(), held_in()), 1..30),
    ) {
        let (external, mut policy) = (external.unwrap_or_default(), json!({}));
        by_hand(&mut policy, &external);
        let mut model = vec![BTreeSet::new(); 4];
        for (pause, is_resume, clusters) in steps {
            let (id, named) = (pause.to_string(), BTreeSet::from_iter(clusters.among(&members())));
            model[pause] = if is_resume { &model[pause] - &named } else { named };
            edit(&mut policy, |ledger| {
                let left = ledger.pauses.get(&id).cloned().unwrap_or_default().difference(&clusters);
                ledger.set(&id, if is_resume { &left } else { &clusters });
            });
            let mut expected = BTreeSet::from_iter(external.among(&members()));
            expected.extend(model.iter().flatten().cloned());
            prop_assert_eq!(BTreeSet::from_iter(ClusterSet::suspended_by(&policy).among(&members())), expected);
            prop_assert!(policy["spec"]["suspension"].as_object().unwrap().len() <= 1);
        }
        (0..4).for_each(|pause| edit(&mut policy, |ledger| ledger.set(&pause.to_string(), &ClusterSet::NONE)));
        prop_assert_eq!((ClusterSet::suspended_by(&policy), policy.annotation(LEDGER)), (external, ""));
    }
}

#[test]
fn what_kubectl_adds_or_removes_during_a_pause_outlasts_it() {
    let mut policy = json!({});
    by_hand(&mut policy, &only(&["a", "b"]));
    edit(&mut policy, |ledger| ledger.set("ours", &only(&["c"])));
    by_hand(&mut policy, &only(&["b", "c", "d"]));
    edit(&mut policy, |ledger| ledger.set("ours", &ClusterSet::NONE));
    assert_eq!(ClusterSet::suspended_by(&policy), only(&["b", "d"]));
}

#[test]
fn the_last_resume_leaves_nothing_in_the_suspension() {
    let mut policy = json!({});
    edit(&mut policy, |ledger| ledger.set("ours", &ClusterSet::ALL));
    edit(&mut policy, |ledger| ledger.set("ours", &ClusterSet::NONE));
    assert_eq!(policy["spec"], json!({"suspension": {}}));
}
