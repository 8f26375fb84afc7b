//! Every finding's code, severity and meaning.
//!
//! `docs/findings.md` is generated from the comments in `codes!`, so they address the manual's reader and link to its pages.

use karmada_gateway_proto::v1::Severity;

macro_rules! codes {
    ($(
        $(#[doc = $introduction:literal])+
        $heading:literal {
            $($(#[doc = $meaning:literal])+ $variant:ident $name:literal $severity:ident)+
        }
    )+) => {
        /// A kind of finding. The names are part of the API.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Code { $($($(#[doc = $meaning])+ $variant,)+)+ }

        impl Code {
            pub const ALL: &[Self] = &[$($(Self::$variant,)+)+];

            pub fn name(self) -> &'static str { match self { $($(Self::$variant => $name,)+)+ } }
            pub fn severity(self) -> Severity { match self { $($(Self::$variant => Severity::$severity,)+)+ } }
        }

        #[cfg(test)]
        pub(super) const SECTIONS: &[super::page::Section] = &[$(super::page::Section {
            heading: $heading,
            introduction: concat!($($introduction),+),
            meanings: &[$((Code::$variant, concat!($($meaning),+))),+],
        }),+];
    };
}

codes! {
    /// Any [write](writing.md#the-preview) can have these findings, including a deletion and the start of a job.
    "Every write" {
        /// A copy would be deleted, because it would no longer be placed in its member. A dependency counts only if a
        /// workload that stays there needs it.
        CopyDeleted "COPY_DELETED" Risk
        /// A copy would leave its member's placement or be evicted. Its policy preserves it, so it would keep running
        /// there unmanaged.
        Orphaned "ORPHANED" Risk
        /// A PersistentVolumeClaim would be deleted, even if only by an eviction or as a dependency that nothing needs.
        /// Its data does not move.
        ClaimDeleted "CLAIM_DELETED" Risk
        /// An object that Karmada does not manage, or was meant to preserve, would be deleted with its namespace,
        /// CustomResourceDefinition or StatefulSet.
        UnmanagedDeleted "UNMANAGED_DELETED" Risk
        /// No cluster would fit a workload's placement, so it would run nowhere.
        NotPlaced "NOT_PLACED" Risk
        /// An override would start to fail, so Karmada would not write the object to that member.
        OverrideFails "OVERRIDE_FAILS" Risk
        /// Deleting an override policy would change an object in a member.
        OverrideDeleted "OVERRIDE_DELETED" Risk
        /// The member that should receive the object would lack its namespace.
        TargetLacksNamespace "TARGET_LACKS_NAMESPACE" Risk
        /// The member that should receive the object does not serve its type.
        TargetLacksType "TARGET_LACKS_TYPE" Risk
        /// The member would lack something that the object newly needs there, such as a ConfigMap, Secret or volume
        /// claim.
        TargetLacksDependency "TARGET_LACKS_DEPENDENCY" Risk
        /// The member has its own object of that name, which Karmada would overwrite. An existing policy can do this
        /// when a cluster joins. [Migrate](migration.md) the object instead.
        WouldOverwrite "WOULD_OVERWRITE" Risk
        /// Something may be overwritten, or deleted with whatever contains it, and the gateway cannot read the member
        /// or template to tell. The code also appears when a write, such as a WorkloadRebalancer, makes the scheduler
        /// start afresh.
        ImpactUnknown "IMPACT_UNKNOWN" Risk
        /// A template is a real object, and this one also takes effect on the control plane. This applies to
        /// ClusterRoleBindings, RoleBindings for users or groups, ClusterRoles that are aggregated or the control
        /// plane's own, webhooks, CustomResourceDefinitions with conversion webhooks, admission policies, APIServices
        /// and flow control rules.
        ActsOnPlane "ACTS_ON_CONTROL_PLANE" Risk
        /// A [paused](pausing.md) object would be written, removed or lose its suspension. For example, a resume ships
        /// a dependency that another paused workload needs, or an unjoin or resumed scheduling removes a paused
        /// workload. A migration has this risk if its member is frozen, because the new policies would not be.
        BreachesPause "BREACHES_PAUSE" Risk
        /// You would delete one of Karmada's own definitions, APIs, webhooks or namespaces, its role
        /// `cluster-proxy-admin`, a member's credentials or a Cluster. To remove a Cluster safely,
        /// [unjoin](clusters.md) it.
        PartOfKarmada "PART_OF_KARMADA" Risk
        /// `cascade=orphan` does not reliably keep the members' objects, because Karmada may give the binding its owner
        /// back. [Release](rollback.md) them instead.
        OrphanMayGo "ORPHAN_MAY_GO" Risk
        /// An override sets a field in a member, so edits of that field in the template do not arrive there. A
        /// migration reports this for each member's own values.
        MasksEdits "OVERRIDE_MASKS_EDITS" Warning
        /// The write will not arrive. The member has an unmanaged object of that name, Karmada has stopped passing on
        /// the template's edits, or too few clusters fit its spread constraints.
        NotDelivered "NOT_DELIVERED" Warning
        /// The gateway could not read something, so `impact` may miss an object or an obstacle.
        PartlyChecked "PARTLY_CHECKED" Warning
        /// Without this policy, its templates may be placed elsewhere or lose their overrides.
        PolicyDeleted "POLICY_DELETED" Warning
        /// A cluster-wide policy still names a deleted or released object, because you may not edit that policy.
        PolicyLeft "POLICY_LEFT" Warning
        /// The plan is no longer the one that you named in `expectPlan`. Review the new one.
        PlanChanged "PLAN_CHANGED" Blocker
    }

    /// See [editing an adopted app](editing.md).
    "Editing" {
        /// The workload now needs a dependency in more clusters, so the gateway delivers that first.
        TakenAlong "TAKEN_ALONG" Warning
        /// Karmada would place a workload with zero replicas nowhere. The template therefore keeps a count (one, after
        /// a migration), and an [override sets zero](editing.md#zero-replicas).
        ZeroReplicas "ZERO_REPLICAS" Warning
        /// The manifest contains one cluster's own value, which another cluster would then get too.
        OwnValueSpreads "OWN_VALUE_SPREADS" Risk
        /// The edit shifts a list, so an override that the gateway does not maintain would change the wrong element.
        /// Keep the list's order, or change that policy in the same call.
        Misdirected "OVERRIDE_MISDIRECTED" Risk
    }

    /// See [following and controlling jobs](jobs.md).
    "Jobs" {
        /// The write would change an object in a member while a job holds that object.
        BreachesJob "BREACHES_JOB" Risk
        /// A retry or an approval would do something in a member that the job's last plan did not show.
        NewEffect "NEW_EFFECT" Risk
        /// Karmada overwrote an edit made in a member. In `differences`, `live` is that edit, which you can
        /// [restore](jobs.md#edits-that-a-job-overwrites).
        EditLost "EDIT_LOST" Risk
        /// The job has ended, but Karmada may still write or delete the object. Do not edit it in the member.
        StillArmed "STILL_ARMED" Blocker
    }

    /// See [migration](migration.md).
    "Migration" {
        /// An object refers to another that does not exist, and the reference is not optional.
        MissingDependency "MISSING_DEPENDENCY" Warning
        /// The request selects nothing in one of the members.
        NothingSelected "NOTHING_SELECTED" Warning
        /// A name in `exclude` matches nothing, so it may be misspelt.
        NothingExcluded "EXCLUDES_NOTHING" Warning
        /// The object belongs to a Helm release, which you must [upgrade on the control plane](gitops.md) from now on.
        HelmManaged "HELM_MANAGED" Warning
        /// The control plane drops or defaults a field, so an override restores the member's version.
        FieldsRestored "FIELDS_RESTORED" Warning
        /// Once this Kubernetes Job has finished, deleting it in the member will make Karmada run it again.
        UnfinishedJob "UNFINISHED_JOB" Warning
        /// The namespace begins with `kube-`, and Karmada ignores such namespaces by default.
        SystemNamespace "SYSTEM_NAMESPACE" Risk
        /// A type could not be listed, so the selection may have missed objects.
        TypesNotListed "TYPES_NOT_LISTED" Risk
        /// Argo CD or Flux manages the object, and must [let go of it](gitops.md) first.
        GitOpsManaged "GITOPS_MANAGED" Risk
        /// A controller in the member writes to the object, and Karmada would revert those writes.
        LiveWriter "LIVE_WRITER" Risk
        /// A resource interpreter customization or webhook decides which of the member's fields Karmada keeps, and the
        /// migration cannot check its result. It replaces Karmada's built-in rule, such as keeping an autoscaler's
        /// replicas.
        RetentionCustomized "RETENTION_CUSTOMIZED" Risk
        /// The workload is autoscaled and is not a Deployment, so Karmada will keep resetting its replica count.
        AutoscaledReplicas "AUTOSCALED_REPLICAS" Risk
        /// This Kubernetes Job has finished, and will run again if it is deleted in the member.
        FinishedJob "FINISHED_JOB" Risk
        /// Karmada removes `ttlSecondsAfterFinished` from the Kubernetes Job.
        JobTtl "JOB_TTL" Risk
        /// A Secret differs between members, so its values would be stored in an override policy.
        SecretDiffers "SECRET_DIFFERS" Risk
        /// An existing override policy would change the object. If you accept, the gateway's own override reverses that
        /// change.
        BroadOverride "BROAD_OVERRIDE" Risk
        /// What Karmada would write differs from the live object. `differences` shows how.
        WouldChange "WOULD_CHANGE" Risk
        /// The member is not ready, so Karmada does not write to it.
        ClusterNotReady "CLUSTER_NOT_READY" Blocker
        /// The job is not safe on [this version of Karmada](configuration.md#karmada-versions).
        KarmadaTooOld "KARMADA_TOO_OLD" Blocker
        /// Karmada cannot deliver the object. It ignores some types, its own namespace and objects with a `claimed-by`
        /// label. Namespaces and Nodes cannot be adopted either. Otherwise the object or its name is too large for a
        /// Work, or its binding's name would be invalid or taken.
        NotPropagated "NOT_PROPAGATED" Blocker
        /// The control plane lacks the type, and its CustomResourceDefinition is excluded or unreadable.
        TypeMissing "TYPE_MISSING" Blocker
        /// The control plane refuses to store the object as a template.
        TemplateRejected "TEMPLATE_REJECTED" Blocker
        /// The object, or its namespace on the control plane, is being deleted.
        BeingDeleted "BEING_DELETED" Blocker
        /// The control plane already has this template, and it cannot be extended to the member. The message says why.
        TemplateExists "TEMPLATE_EXISTS" Blocker
        /// Another propagation policy claimed the template first, or could claim it and has the highest possible
        /// priority. In that case, lower the priority.
        RivalPolicy "RIVAL_POLICY" Blocker
        /// An existing override policy cannot be applied to the object, or the gateway's would exceed the 250 KiB that
        /// a Work can record.
        FailingOverride "FAILING_OVERRIDE" Blocker
        /// A workload with `propagateDeps` needs the object, and would take it to another cluster.
        WrongPlacement "WRONG_PLACEMENT" Blocker
        /// Something else deleted, replaced, edited or took over the object during the job.
        ObjectChanged "OBJECT_CHANGED" Blocker
        /// The workload replaced its pods while Karmada was taking it over.
        PodsReplaced "PODS_REPLACED" Blocker
        /// The member's admission control refuses Karmada's write. A dry run cannot predict this, because Karmada's
        /// cluster proxy passes no dry runs on.
        TakeoverRejected "TAKEOVER_REJECTED" Blocker
    }

    /// See [rolling back a migration](rollback.md).
    "Rollback" {
        /// The workload is paused with undelivered edits, which releasing it would deliver. Revert the template, or
        /// resume.
        PendingChanges "PENDING_CHANGES" Blocker
        /// The member refuses the object's Work, so Karmada's last write would never succeed.
        /// [Repair](editing.md#edits-by-kubectl) the template, or undo the edit.
        ReleaseWouldStall "RELEASE_WOULD_STALL" Blocker
        /// Releasing the object would delete it. Its Works do not preserve it, and that cannot be changed because its
        /// policy is Lazy or gone.
        CannotPreserve "CANNOT_PRESERVE" Blocker
        /// The object cannot leave only some clusters, or be withdrawn. Its policy places other objects there too, or
        /// is more than a list of clusters.
        SharedPolicy "SHARED_POLICY" Blocker
    }

    /// These come from the [hand-over and the converter](kubefed.md).
    "KubeFed" {
        /// A cluster selector or scheduling preference is replaced by today's clusters and replica counts. So is
        /// `retainReplicas`, except on a Deployment with no override of replicas.
        PlacementPinned "PLACEMENT_PINNED" Warning
        /// The object stays with KubeFed, because it runs nowhere or a migration would skip it.
        StaysFederated "STAYS_FEDERATED" Warning
        /// KubeFed places the object in no cluster.
        PlacedNowhere "PLACED_NOWHERE" Warning
        /// The object's FederatedNamespace keeps it off a cluster that the object names.
        NamespaceRestricts "NAMESPACE_RESTRICTS" Warning
        /// The input has no FederatedNamespace for the object, so the converter assumes that none restricts it.
        NamespaceAssumed "NAMESPACE_ASSUMED" Warning
        /// KubeFed ignores this part, such as a template's annotations, so the converter leaves it out.
        NeverLive "NEVER_LIVE" Warning
        /// The object was rewritten for a newer API version or for Karmada's scheduler, or the input has another of the
        /// same name.
        Adapted "ADAPTED" Warning
        /// You need to join this cluster to Karmada, with the name and labels in the message.
        JoinCluster "JOIN_CLUSTER" Warning
        /// A Secret's values are in an override policy, where anyone who may read such policies sees them.
        SecretInOverride "SECRET_IN_OVERRIDE" Warning
        /// Karmada has no equivalent of this KubeFed feature. The message suggests an alternative.
        NoEquivalent "NO_EQUIVALENT" Risk
        /// A field is left out, because KubeFed or the template's kind does not have it.
        UnknownField "UNKNOWN_FIELD" Risk
        /// The converter checked its output, and found a difference from KubeFed's result or something that an API
        /// server would refuse.
        Differs "RESULT_DIFFERS" Risk
        /// The object runs in a KubeFed cluster that corresponds to no Karmada member.
        ClusterNotMapped "CLUSTER_NOT_MAPPED" Blocker
        /// A cluster lacks KubeFed's copy of the object. The cluster's name may be mapped to the wrong member.
        CopyMissing "COPY_MISSING" Blocker
        /// An ordinary migration cannot adopt an object that KubeFed manages. Use a hand-over.
        KubefedManaged "KUBEFED_MANAGED" Blocker
        /// KubeFed would refuse the object too, or its type is unknown or no longer exists.
        Unconvertible "UNCONVERTIBLE" Blocker
    }

    /// See [pausing](pausing.md).
    "Pausing" {
        /// A pause holds back updates, but Karmada can still remove the objects from a member.
        RemovalNotHeld "REMOVAL_NOT_HELD" Warning
        /// A freeze does not hold policies created later, or objects that have no binding.
        NewPolicies "NEW_POLICIES_NOT_HELD" Warning
        /// After a partial resume, the remaining clusters are held by name, so a member that joins later is not held.
        NewClusters "NEW_CLUSTERS_NOT_HELD" Warning
        /// A dependency is not held, because an unpaused workload needs it too.
        SharedDependency "SHARED_DEPENDENCY" Warning
        /// The freeze skips a policy that a migration or rollback is working on. Pause it when that job ends.
        PolicyBusy "POLICY_BUSY" Warning
        /// The object is paused under a copy of its policy, so edits of the original wait for the resume.
        PausedAlone "PAUSED_ALONE" Warning
        /// Nothing is placed, or held, in the clusters that you named.
        NothingAffected "NOTHING_AFFECTED" Warning
        /// The object stays paused, because something else holds it or a cluster is in no wave.
        StillPaused "STILL_PAUSED" Warning
        /// A paused object has left a member, or is not suspended there.
        Breached "PAUSE_BREACHED" Warning
        /// Suspending scheduling holds clusters and replica counts, but other edits still arrive. Pause the workload to
        /// hold those.
        NotAPause "NOT_A_PAUSE" Warning
        /// You may not create and delete Secrets there, so the pause keeps no version, and its rollout cannot be rolled
        /// back.
        VersionNotKept "VERSION_NOT_KEPT" Warning
        /// The workload cannot be paused alone. If you accept, everything under its policy is paused.
        NeighboursPaused "NEIGHBOURS_PAUSED" Risk
        /// The target's pauses belong to other users. If you accept, those are lifted too.
        AnothersPause "ANOTHERS_PAUSE" Risk
        /// A workload that was paused alone would return to a policy that now places it differently.
        PlacementWaiting "PLACEMENT_WAITING" Risk
        /// The workload has no binding, because no policy has claimed it.
        NotBound "NOT_BOUND" Blocker
    }

    /// See [rollouts](rollouts.md).
    "Rollouts" {
        /// Karmada already judges an Ingress, Service, volume claim or disruption budget unhealthy, so no wave waits
        /// for it.
        AlreadyUnhealthy "ALREADY_UNHEALTHY" Warning
        /// A custom resource's status has no `observedGeneration`, so the old version's health may be mistaken for the
        /// new one's. Set a `soak`.
        HealthUndated "HEALTH_UNDATED" Warning
        /// A custom resource has no `Ready` or `Available` condition for a move or rollout to wait for. A rollout also
        /// found no count or Karmada health check, and reports it as `resumed`, not `healthy`.
        HealthUnknown "HEALTH_UNKNOWN" Risk
        /// The pause has a `ttl`, but will stay in force past it while the rollout runs, or if the rollout stops.
        PauseExpires "PAUSE_EXPIRES" Risk
        /// A template or its overrides changed after the rollout was planned, other than in replicas. A retry or an
        /// approval would ship that edit, and a rollback would discard it.
        TemplateChanged "TEMPLATE_CHANGED" Risk
        /// A rollback leaves this object or override policy as it is. The message says why.
        NotRestored "NOT_RESTORED" Risk
        /// A rollback would also change a cluster that is neither paused nor in a wave, and leave it unpaused.
        OutsideRollout "OUTSIDE_ROLLOUT" Risk
        /// There is no version to return to. The pause kept none, or the Secret that held it is gone.
        NoKeptVersion "NO_KEPT_VERSION" Blocker
        /// Another suspension or a failing override would keep a wave, or a rollback, from arriving.
        WaveHeld "WAVE_HELD" Blocker
        /// An object did not become healthy in time, did not stay healthy, or has left the cluster.
        WaveFailed "WAVE_FAILED" Blocker
    }

    /// These come from [moves](moving.md) and drains. A workload moves from a *source* cluster to a *target*.
    "Moving" {
        /// The gateway shifts no traffic. Point DNS or your load balancer at the new clusters yourself.
        TrafficNotShifted "TRAFFIC_NOT_SHIFTED" Warning
        /// The workload will have fewer replicas in total after the move.
        CapacityDrops "CAPACITY_DROPS" Warning
        /// The workload shares its policy with others, so it gets a policy of its own.
        MovesAlone "MOVES_ALONE" Warning
        /// The target lacks the namespace, so the job creates it.
        NamespaceCreated "NAMESPACE_CREATED" Warning
        /// The target gets the source's overrides, or already has values that differ from the source's.
        TargetOverrides "TARGET_OVERRIDES" Warning
        /// The workload is down from when the source stops until the target starts.
        StopsFirst "STOPS_FIRST" Warning
        /// Your edit does not reach a source, because a move is under way. If it must, cancel the move.
        HeldByMove "HELD_BY_MOVE" Warning
        /// A [single writer](moving.md#data-and-single-writers), such as a database, would run twice. Move it with
        /// `stopFirst`. An unjoin that starts one elsewhere has this risk too.
        SecondWriter "SECOND_WRITER" Risk
        /// The workload has volume claims, and their data stays in the source.
        DataNotMoved "DATA_NOT_MOVED" Risk
        /// Something that the workload uses cannot move with it. Its Service, Ingress, autoscaler or disruption budget
        /// is unmanaged, or you may not read its ClusterRoleBinding.
        LeftBehind "LEFT_BEHIND" Risk
        /// The target has its own object with the same name as one of the workload's dependencies.
        NameTaken "NAME_TAKEN" Risk
        /// The target's nodes have too little free capacity for the new pods.
        TargetLacksRoom "TARGET_LACKS_ROOM" Risk
        /// A ResourceQuota in the target leaves too little for the workload.
        TargetOverQuota "TARGET_OVER_QUOTA" Risk
        /// The target lacks a storage class that a volume claim asks for.
        TargetLacksStorage "TARGET_LACKS_STORAGE" Risk
        /// The target is cordoned or being evicted, but the workload tolerates that and would go there anyway.
        TargetTainted "TARGET_TAINTED" Risk
        /// Your write would change the placement of a workload that is being moved.
        BreachesMove "BREACHES_MOVE" Risk
        /// The message says why the workload cannot move: for example, the target is tainted, lacks the type or has an
        /// object of that name. A drain lists such workloads under `skipped` instead.
        CannotMove "CANNOT_MOVE" Blocker
        /// A workload has not moved. This appears in the failed job's `error`.
        MoveFailed "MOVE_FAILED" Blocker
    }

    /// These come from [joining and unjoining members](clusters.md).
    "Clusters" {
        /// The cluster has joined, but Karmada has not reached it yet.
        NotReadyYet "NOT_READY_YET" Warning
        /// The Cluster could not be made the owner of its credential Secrets. They will outlast it, unless the gateway
        /// unjoins it.
        SecretsUnowned "SECRETS_UNOWNED" Warning
        /// Karmada will start the leaving member's share of divided workloads in other members.
        Rescheduled "RESCHEDULED" Warning
        /// You may not list all bindings, so the gateway cannot show everything that Karmada would send to the new
        /// member.
        ArrivalsUnknown "ARRIVALS_UNKNOWN" Risk
        /// The kubeconfig skips TLS verification, and Karmada would skip it too.
        InsecureEndpoint "INSECURE_ENDPOINT" Risk
        /// A Secret of that name is left from an earlier join, and would be replaced.
        StaleSecret "STALE_SECRET" Risk
        /// Karmada's labels and accounts will stay in the member, because it is unreachable or you may not write there.
        ClusterNotTidied "CLUSTER_NOT_TIDIED" Risk
        /// The member has the only copy of an object that the unjoin would delete.
        OnlyCopy "ONLY_COPY" Risk
        /// The member is in Pull mode, and its Karmada agent would delete the workloads. Release them or stop the
        /// agent, then run `karmadactl unregister`.
        PullMember "PULL_MEMBER" Blocker
        /// The member is not ready, so `deleteWorkloads` cannot delete anything there.
        ClusterUnreachable "CLUSTER_UNREACHABLE" Blocker
        /// A binding's scheduling is suspended, so Karmada would never take it out of the member. Resume its scheduling
        /// first.
        SchedulingSuspended "SCHEDULING_SUSPENDED" Blocker
        /// Another member uses the same Secret for its credentials.
        SharedCredentials "SHARED_CREDENTIALS" Blocker
    }

    /// See [taints and failover](failover.md).
    "Failover" {
        /// The preview cannot know whether destinations have room, whether Karmada evicts at all, its default purge
        /// mode and timeout, or what is placed later.
        PreviewLimits "PREVIEW_LIMITS" Warning
        /// A `NoSchedule` taint keeps new workloads away, but moves nothing that already runs there.
        NothingEvicted "EVICTS_NOTHING" Warning
        /// The cluster does not have a taint that you asked to remove.
        NoSuchTaint "NO_SUCH_TAINT" Warning
        /// Evictions that have begun continue after their taint is removed. To keep the pods,
        /// [rescue](failover.md#rescue) them.
        EvictionsContinue "EVICTIONS_CONTINUE" Warning
        /// A rescue of several evictions could not cancel this one.
        NotRescued "NOT_RESCUED" Warning
        /// Karmada has not applied the taint policy, most likely because its `Failover` feature gate is off.
        PolicyIneffective "POLICY_INEFFECTIVE" Warning
        /// The taint policy names an unknown cluster or condition, or never removes its taints. Or it matches only one
        /// of `Ready=False` (a lost Push member) and `Ready=Unknown` (a lost Pull member).
        PolicyDoubtful "POLICY_DOUBTFUL" Warning
        /// These taints stay on their clusters, because no policy will remove them.
        TaintsLeft "TAINTS_LEFT" Warning
        /// An evicted workload has nowhere to go, and is deleted at once or after the grace period.
        Stranded "STRANDED" Risk
        /// A paused workload is evicted anyway, and the pause keeps its replacements from starting.
        HurtByPause "HURT_BY_PAUSE" Risk
        /// A Namespace or CustomResourceDefinition is evicted, and everything that it contains is deleted with it.
        ContentsDeleted "CONTENTS_DELETED" Risk
        /// The rescue makes a policy tolerate the taint for everything that it places, until you [take that
        /// back](failover.md#taking-the-tolerations-back).
        TolerationAdded "TOLERATION_ADDED" Risk
        /// The write would evict workloads, and the gateway was not started with `--allow-no-execute`.
        NoExecuteDisabled "NO_EXECUTE_DISABLED" Blocker
        /// The eviction cannot be cancelled. The object is gone, its placement or `maxGroups` rules the cluster out, or
        /// no toleration would reach it.
        CannotRescue "CANNOT_RESCUE" Blocker
    }
}
