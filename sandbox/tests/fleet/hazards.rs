//! What Karmada does to a member's own object, including the harm that the gateway must avoid.

use anyhow::Result;
use karmada_gateway_sandbox::Cluster;
use serde_json::{Value, json};

use crate::{has_condition, is_managed, on_fleet, when, when_gone};

/// A ConfigMap that says `live` on the member and `held` in a suspended Work.
struct Staged<'a> {
    plane: &'a Cluster,
    object: String,
    policy: String,
    work: String,
}

impl<'a> Staged<'a> {
    async fn new(
        plane: &'a Cluster,
        member: &Cluster,
        name: &str,
        conflict: &str,
        preserve: bool,
    ) -> Result<Self> {
        let config = |value| {
            json!({
                "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name},
                "data": {"value": value},
            })
        };
        member.apply_object(&config("live")).await?;
        let policy = json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
            "metadata": {"name": name},
            "spec": {
                "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name}],
                "placement": {"clusterAffinity": {"clusterNames": ["member1"]}},
                "suspension": {"dispatching": true},
                "conflictResolution": conflict, "preserveResourcesOnDeletion": preserve,
            },
        });
        plane.apply_object(&policy).await?;
        let template = plane.apply_object(&config("held")).await?;

        let binding = format!(
            "/apis/work.karmada.io/v1alpha2/namespaces/default/resourcebindings/{name}-configmap"
        );
        let label = "resourcebinding.karmada.io/permanent-id";
        let binding = when(plane, &binding, |_| true).await?;
        let id = binding["metadata"]["labels"][label].as_str().unwrap();
        let works = format!("/apis/work.karmada.io/v1alpha1/works?labelSelector={label}%3D{id}");
        let works = when(plane, &works, |list| {
            has_condition(&list["items"][0], "Dispatching", "False")
        })
        .await?;
        Ok(Self {
            plane,
            object: plane.path_of(&template).await?,
            policy: plane.path_of(&policy).await?,
            work: plane.path_of(&works["items"][0]).await?,
        })
    }

    async fn delete_template(&self) -> Result<()> {
        self.plane.delete(&self.object).await?;
        when_gone(self.plane, &self.work).await
    }

    async fn lift(&self) -> Result<Value> {
        self.plane
            .merge_patch(&self.policy, &json!({"spec": {"suspension": null}}))
            .await
    }
}

#[test]
fn releasing_a_held_work_under_overwrite_ships_its_manifest() -> Result<()> {
    on_fleet(async |_, plane, member| {
        let staged = Staged::new(plane, member, "shipped", "Overwrite", true).await?;
        assert_eq!(member.get(&staged.object).await?["data"]["value"], "live");
        staged.delete_template().await?;
        assert_eq!(member.get(&staged.object).await?["data"]["value"], "held");
        Ok(())
    })
}

#[test]
fn without_preserve_deleting_a_held_work_leaves_the_member_alone() -> Result<()> {
    on_fleet(async |_, plane, member| {
        for (name, conflict) in [("alone-1", "Overwrite"), ("alone-2", "Abort")] {
            let staged = Staged::new(plane, member, name, conflict, false).await?;
            let before = member.get(&staged.object).await?;
            staged.delete_template().await?;
            assert_eq!(member.get(&staged.object).await?, before);
        }
        Ok(())
    })
}

#[test]
fn under_abort_a_preserving_work_hangs_until_it_stops_preserving() -> Result<()> {
    on_fleet(async |_, plane, member| {
        let staged = Staged::new(plane, member, "hung", "Abort", true).await?;
        plane.delete(&staged.object).await?;
        when(plane, &staged.work, |work| {
            work["metadata"]["deletionTimestamp"].is_string()
        })
        .await?;
        // Another Work's whole life gives this one the time to go, if it could.
        Staged::new(plane, member, "passing", "Abort", false)
            .await?
            .delete_template()
            .await?;
        plane
            .merge_patch(
                &staged.work,
                &json!({"spec": {"preserveResourcesOnDeletion": false}}),
            )
            .await?;
        when_gone(plane, &staged.work).await?;
        assert_eq!(member.get(&staged.object).await?["data"]["value"], "live");
        Ok(())
    })
}

#[test]
fn a_held_work_deletes_an_object_that_merely_carries_the_label() -> Result<()> {
    on_fleet(async |_, plane, member| {
        let staged = Staged::new(plane, member, "labelled", "Abort", false).await?;
        member
            .merge_patch(
                &staged.object,
                &json!({"metadata": {"labels": {"karmada.io/managed": "true"}}}),
            )
            .await?;
        // Karmada reads members through a cache, which this gives the time to see the label.
        Staged::new(plane, member, "labelled-later", "Abort", false)
            .await?
            .delete_template()
            .await?;
        staged.delete_template().await?;
        assert_eq!(member.get_opt(&staged.object).await?, None);
        Ok(())
    })
}

#[test]
fn abort_refuses_until_the_templates_annotation_overrules_it() -> Result<()> {
    on_fleet(async |_, plane, member| {
        let staged = Staged::new(plane, member, "overruled", "Abort", false).await?;
        staged.lift().await?;
        when(plane, &staged.work, |work| {
            has_condition(work, "Applied", "False")
        })
        .await?;
        assert!(!is_managed(&member.get(&staged.object).await?));
        let annotations = json!({"work.karmada.io/conflict-resolution": "overwrite"});
        plane
            .merge_patch(
                &staged.object,
                &json!({"metadata": {"annotations": annotations}}),
            )
            .await?;
        assert_eq!(
            when(member, &staged.object, is_managed).await?["data"]["value"],
            "held"
        );
        Ok(())
    })
}

#[test]
fn a_managed_object_loses_local_edits_and_survives_its_release() -> Result<()> {
    on_fleet(async |_, plane, member| {
        let staged = Staged::new(plane, member, "adopted", "Overwrite", true).await?;
        let uid = member.get(&staged.object).await?["metadata"]["uid"].take();
        staged.lift().await?;
        when(member, &staged.object, is_managed).await?;
        member
            .merge_patch(&staged.object, &json!({"data": {"value": "hotfix"}}))
            .await?;
        when(member, &staged.object, |object| {
            object["data"]["value"] == "held"
        })
        .await?;
        staged.delete_template().await?;
        let released = member.get(&staged.object).await?;
        assert_eq!(released["metadata"]["uid"], uid);
        assert!(!is_managed(&released));
        Ok(())
    })
}

#[test]
fn a_namespace_comes_and_goes_on_members_unless_it_opts_out() -> Result<()> {
    on_fleet(async |_, plane, member| {
        let skip = json!({"namespace.karmada.io/skip-auto-propagation": "true"});
        for metadata in [
            json!({"name": "opted-out", "labels": skip}),
            json!({"name": "spread"}),
        ] {
            plane
                .create("/api/v1/namespaces", &json!({"metadata": metadata}))
                .await?;
        }
        when(member, "/api/v1/namespaces/spread", is_managed).await?;
        plane.delete("/api/v1/namespaces/spread").await?;
        when_gone(member, "/api/v1/namespaces/spread").await?;
        assert_eq!(member.get_opt("/api/v1/namespaces/opted-out").await?, None);
        Ok(())
    })
}
