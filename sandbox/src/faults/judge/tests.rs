use serde_json::json;

use super::*;
use crate::faults::history::{NEVER, Revision};

const EDIT: u64 = FIRST_EDIT + 7;

/// An app of one pod in `a`, which runs unmanaged with the image `v1` from revision 10.
struct Story(History);

impl Story {
    fn new() -> Self {
        let mut story = Self(History {
            app: "app".to_owned(),
            replicas: 1,
            capacity: 1,
            born: 10,
            retired: NEVER,
            attempts: Vec::new(),
            sightings: Vec::new(),
        });
        story.deployment(1, "a", |_| ()).pod(2, "a", "p1", "v1");
        story
    }

    /// The same, migrated by revision 14.
    fn managed() -> Self {
        let mut story = Self::new();
        story
            .job(Kind::Migration, [11, 14], "succeeded", &["a"], "v1")
            .deployment(12, "a", |it| it.is_managed = true);
        story
    }

    /// Sees an object's last version again, changed.
    fn see(
        &mut self,
        (revision, member, part, uid): (Revision, &str, Part, &str),
        change: impl Fn(&mut Sighting),
    ) -> &mut Self {
        let last = self.0.sightings.iter().rfind(|seen| seen.uid == uid);
        let mut seen = last.cloned().unwrap_or(Sighting {
            revision,
            member: member.to_owned(),
            part,
            uid: uid.to_owned(),
            exists: true,
            is_managed: false,
            image: "v1".to_owned(),
            is_ready: true,
            values: [(Field::HistoryLimit, 10), (Field::Hotfix, 0)].into(),
            rest: 0,
        });
        seen.revision = revision;
        change(&mut seen);
        self.0.sightings.push(seen);
        self.0.sightings.sort_by_key(|seen| seen.revision);
        self
    }

    fn deployment(
        &mut self,
        at: Revision,
        member: &str,
        change: impl Fn(&mut Sighting),
    ) -> &mut Self {
        self.see((at, member, Part::Deployment, member), change)
    }

    fn edit(&mut self, at: Revision, value: u64, is_managed: bool) -> &mut Self {
        self.deployment(at, "a", |it| {
            it.values.insert(Field::HistoryLimit, value);
            it.is_managed = is_managed;
        })
    }

    fn pod(&mut self, at: Revision, member: &str, uid: &str, image: &str) -> &mut Self {
        self.see((at, member, Part::Pod, uid), |it| {
            it.image = image.to_owned()
        })
    }

    fn delete_pod(&mut self, at: Revision, uid: &str) -> &mut Self {
        self.see((at, "", Part::Pod, uid), |it| it.exists = false)
    }

    fn job(
        &mut self,
        kind: Kind,
        [started, ended]: [Revision; 2],
        state: &str,
        homes: &[&str],
        image: &str,
    ) -> &mut Self {
        self.0.attempts.push(Attempt {
            kind,
            goal: Goal {
                homes: homes.iter().map(|home| (*home).to_owned()).collect(),
                parts: vec![Part::Deployment],
                is_managed: !kind.releases(),
                image: image.to_owned(),
            },
            started,
            ended,
            disarmed: ended,
            was_restored: false,
            job: json!({"id": format!("job-{started}"), "state": state}),
            events: Vec::new(),
        });
        self
    }

    fn last(&mut self) -> &mut Attempt {
        self.0.attempts.last_mut().unwrap()
    }

    fn reporting(&mut self, value: u64) -> &mut Self {
        let finding = json!({"code": "EDIT_LOST", "cluster": "a", "object": {"kind": "Deployment"}, "differences": [{"live": value}]});
        self.last().job["error"] = json!({"findings": [finding]});
        self
    }

    fn broken(&self) -> Vec<Rule> {
        judge(&self.0).iter().map(|found| found.rule).collect()
    }
}

#[test]
fn a_plain_migration_breaks_no_rule() {
    assert_eq!(Story::managed().broken(), []);
}

#[test]
fn a_job_that_is_missing_or_made_twice_is_caught() {
    let ids = |ids: &[&str]| ids.iter().map(|id| (*id).to_owned()).collect();
    assert_eq!(roll_call(&ids(&["a"]), &ids(&["a"])), []);
    assert_eq!(roll_call(&ids(&["a", "b"]), &ids(&["a"])).len(), 1);
    assert_eq!(roll_call(&ids(&["a"]), &ids(&["a", "b"])).len(), 1);
}

#[test]
fn a_gap_a_repeated_step_or_another_end_is_caught() {
    let done = |id: u8| json!({"id": id, "state": "running", "step": "stage", "message": "done"});
    let end = |id: u8| json!({"id": id, "state": "succeeded"});
    let broken = |events: &[Value]| {
        let mut story = Story::managed();
        story.last().events = events.to_vec();
        story.broken()
    };
    assert_eq!(broken(&[done(1), end(2)]), []);
    assert_eq!(broken(&[done(1), end(3)]), [Rule::BrokenLog]);
    assert_eq!(broken(&[done(1), done(2), end(3)]), [Rule::BrokenLog]);
    assert_eq!(broken(&[done(1)]), [Rule::BrokenLog]);
}

#[test]
fn a_pod_may_go_only_with_its_template() {
    let replaced = || {
        let mut story = Story::managed();
        story.pod(22, "a", "p2", "v1").delete_pod(23, "p1");
        story
    };
    assert_eq!(replaced().broken(), [Rule::PodHarmed]);

    // Karmada reverts a hotfix, and the pods roll back to what they were.
    let hotfix = |value| move |it: &mut Sighting| _ = it.values.insert(Field::Hotfix, value);
    let mut story = replaced();
    story
        .deployment(20, "a", hotfix(EDIT))
        .deployment(21, "a", hotfix(0));
    assert_eq!(story.broken(), []);
    story.pod(24, "a", "p3", "v1").delete_pod(25, "p2");
    assert_eq!(story.broken(), [Rule::PodHarmed]);
}

#[test]
fn content_that_nobody_edited_must_stay() {
    let mut story = Story::managed();
    story.deployment(13, "a", |it| it.rest = 1);
    assert_eq!(story.broken(), [Rule::ContentChanged]);
}

#[test]
fn a_move_neither_dips_nor_ends_before_its_pods_have() {
    let broken = |target_ready: Revision, source_gone: Revision| {
        Story::managed()
            .job(Kind::Move, [20, 30], "succeeded", &["b"], "v1")
            .deployment(21, "b", |it| it.is_managed = true)
            .pod(target_ready, "b", "p2", "v1")
            .deployment(23, "a", |it| it.exists = false)
            .delete_pod(source_gone, "p1")
            .broken()
    };
    assert_eq!(broken(22, 24), []);
    assert_eq!(broken(25, 24), [Rule::CapacityDipped]);
    assert_eq!(broken(22, 31), [Rule::FalseSuccess]);
}

#[test]
fn only_the_pods_of_a_reverted_hotfix_may_go_too_early() {
    let broken = |is_reverted: bool| {
        let hotfix =
            |value: u64| move |it: &mut Sighting| _ = it.values.insert(Field::Hotfix, value);
        Story::managed()
            .deployment(20, "a", hotfix(EDIT))
            .see((21, "a", Part::Pod, "p2"), hotfix(EDIT))
            .delete_pod(22, "p1")
            .deployment(23, "a", hotfix(if is_reverted { 0 } else { EDIT + 1 }))
            .delete_pod(24, "p2")
            .broken()
    };
    assert_eq!(broken(true), []);
    assert_eq!(broken(false), [Rule::CapacityDipped]);
}

#[test]
fn a_job_may_begin_at_the_revision_of_one_that_wrote_nothing() {
    let mut story = Story::managed();
    story
        .job(Kind::Move, [20, 20], "succeeded", &["a"], "v1")
        .job(Kind::Release, [20, 22], "succeeded", &["a"], "v1")
        .deployment(21, "a", |it| it.is_managed = false);
    assert_eq!(story.broken(), []);
}

#[test]
fn a_success_before_the_takeover_is_false_and_the_write_is_late() {
    let mut story = Story::new();
    story.job(Kind::Migration, [11, 14], "succeeded", &["a"], "v1");
    assert_eq!(story.broken(), [Rule::FalseSuccess]);
    story.deployment(15, "a", |it| it.is_managed = true);
    assert_eq!(story.broken(), [Rule::LateWrite, Rule::FalseSuccess]);
}

#[test]
fn an_image_that_gets_past_a_pause_is_caught() {
    let broken = |at| {
        Story::managed()
            .job(Kind::Pause, [20, 25], "succeeded", &["a"], "v1")
            .job(Kind::Resume, [30, 35], "succeeded", &["a"], "v2")
            .deployment(at, "a", |it| it.image = "v2".to_owned())
            .broken()
    };
    assert_eq!(broken(31), []);
    assert_eq!(broken(26), [Rule::LateWrite]);
    assert_eq!(broken(21), [Rule::UnaskedChange, Rule::FalseSuccess]);
}

#[test]
fn a_failed_job_writes_later_only_while_it_says_that_it_is_armed() {
    let broken = |disarmed| {
        let mut story = Story::new();
        story
            .job(Kind::Migration, [11, 14], "failed", &["a"], "v1")
            .edit(15, EDIT, false)
            .edit(20, 10, true);
        story.last().disarmed = disarmed;
        story.broken()
    };
    assert_eq!(broken(14), [Rule::LateWrite, Rule::SilentLoss]);
    assert_eq!(broken(19), [Rule::LateWrite, Rule::SilentLoss]);
    assert_eq!(broken(20), []);
}

#[test]
fn a_rollout_keeps_the_order_of_its_waves_and_waits_for_the_last() {
    let broken = |second_wave: Revision, ended: Revision| {
        let mut story = Story::managed();
        story.0.attempts[0].goal.homes.push("b".to_owned());
        story
            .deployment(3, "b", |it| it.is_managed = true)
            .pod(4, "b", "q1", "v1")
            .job(Kind::Rollout, [20, ended], "succeeded", &["a", "b"], "v2")
            .deployment(21, "a", |it| it.image = "v2".to_owned())
            .pod(23, "a", "p2", "v2")
            .delete_pod(24, "p1")
            .deployment(second_wave, "b", |it| it.image = "v2".to_owned())
            .pod(26, "b", "q2", "v2")
            .delete_pod(27, "q1")
            .broken()
    };
    assert_eq!(broken(25, 30), []);
    assert_eq!(broken(22, 30), [Rule::WaveSkipped]);
    assert_eq!(broken(25, 25), [Rule::FalseSuccess]);
}

fn overwritten_in_takeover(state: &str) -> Story {
    let mut story = Story::new();
    story
        .job(Kind::Migration, [11, 20], state, &["a"], "v1")
        .edit(12, EDIT, false)
        .edit(13, 10, true);
    story
}

#[test]
fn an_edit_that_a_takeover_overwrites_must_be_named() {
    let story = overwritten_in_takeover;
    assert_eq!(story("succeeded").broken(), [Rule::SilentLoss]);
    assert_eq!(story("failed").broken(), [Rule::SilentLoss]);
    assert_eq!(story("failed").reporting(EDIT).broken(), []);
    assert_eq!(
        story("failed").reporting(EDIT + 1).broken(),
        [Rule::SilentLoss, Rule::FalseAlarm]
    );

    let retried = |state| {
        let mut story = story("failed");
        story.job(Kind::Migration, [21, 25], state, &["a"], "v1");
        story
    };
    assert_eq!(retried("succeeded").broken(), [Rule::SilentLoss]);
    assert_eq!(retried("failed").reporting(EDIT).broken(), []);
}

#[test]
fn karmada_may_correct_drift_but_a_release_may_not_hide_it() {
    let broken = |is_still_managed| {
        Story::managed()
            .job(Kind::Rollback, [20, 30], "succeeded", &["a"], "v1")
            .edit(21, EDIT, true)
            .edit(22, 10, is_still_managed)
            .edit(23, 10, false)
            .broken()
    };
    assert_eq!(broken(true), []);
    assert_eq!(broken(false), [Rule::SilentLoss]);
}

#[test]
fn a_restored_edit_must_come_back() {
    let mut story = overwritten_in_takeover("failed");
    story.reporting(EDIT).last().was_restored = true;
    assert_eq!(story.broken(), [Rule::NotRestored]);
    assert_eq!(story.edit(21, EDIT, true).broken(), []);
}

#[test]
fn a_sighting_tells_edits_and_the_image_from_the_rest() {
    let see = |replicas: u8, image: &str, hotfix: &str| {
        let template = json!({"metadata": {"annotations": {"hotfix": hotfix}}, "spec": {"containers": [{"image": image}]}});
        let spec = json!({"replicas": replicas, "revisionHistoryLimit": 10, "template": template});
        Sighting::of("a", Part::Deployment, &json!({"spec": spec}))
    };
    let edited = see(1, "v2", "7");
    assert_eq!(edited.image, "v2");
    assert_eq!(
        edited.values,
        [(Field::HistoryLimit, 10), (Field::Hotfix, 7)].into()
    );
    assert_eq!(see(1, "v1", "0").rest, edited.rest);
    assert_ne!(see(2, "v2", "7").rest, edited.rest);
}
