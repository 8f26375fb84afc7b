//! The table that binds each RPC of the .proto files to its route and its handler, on both transports.
//!
//! A row is `METHOD "path" Rpc => handler, form;`. The handler is a method of the `Gateway` that takes the caller and
//! the request, or `(a function)` that takes the whole `Call`. The form, from `binding`, says how REST lays the answer
//! out; it is `message()` if left out. Options of the `Binding` follow a `|`. The few RPCs whose transports differ in
//! more than that are bound in the modules below.

mod kubefed;
mod pods;
mod resources;

use self::resources::export;
use http::Method;
use karmada_gateway_proto::v1::{
    Identity, JobEvent, JobTransition, StreamJobEventsRequest, StreamJobTransitionsRequest,
    WatchEvent, WatchResourcesRequest, WhoAmIRequest,
};

use self::kubefed::conversion;
use super::binding::{Binding, events, job_or_plan, message, migration, text, top};
use super::call::Call;
use super::rest::text::{
    api_resources, description, diagnosis, explanation, health, inventory, top_nodes, top_pods,
    trace, writes,
};
use crate::auth::watchdog::Feed;
use crate::base::error::Result;

macro_rules! table {
    ($($method:ident $path:literal $rpc:ident => $($field:ident).* $(($function:expr))?
        $(, $form:ident($($detail:expr),*))? $(| $option:ident($($argument:expr),*))*;)*) => {
        vec![$(
            table!(@form $($form($($detail),*))?)
                .bind(Method::$method, $path, stringify!($rpc), table!(@handler $($field).* $(($function))?))
                $(.$option($($argument),*))*
        ),*]
    };
    (@form) => { message() };
    (@form $form:expr) => { $form };
    (@handler ($function:expr)) => { $function };
    (@handler $($field:ident).+) => {
        async |call: Call, request| call.gateway.$($field).+(call.caller(), request).await
    };
}

pub fn all() -> Vec<Binding> {
    let mut bindings = table! {
        GET    "/v1/whoami"                   WhoAmI           => (who_am_i);
        GET    "/v1/audit"                    ListAuditRecords => audit.list;
        GET    "/v1/diagnostics"              Diagnose         => diagnosis, text(diagnosis);

        GET    "/v1/health"                   GetHealth        => health, text(health);
        GET    "/v1/inventory"                ListInventory    => inventories.list, text(inventory);

        GET    "/v1/clusters"                 ListClusters    => resources.list_clusters;
        GET    "/v1/clusters/{name}"          GetCluster      => resources.get_cluster;
        POST   "/v1/clusters"                 JoinCluster     => clusters.join;
        DELETE "/v1/clusters/{name}"          UnjoinCluster   => clusters.unjoin, job_or_plan();
        POST   "/v1/clusters/{name}/cordon"   CordonCluster   => failover.cordon;
        POST   "/v1/clusters/{name}/uncordon" UncordonCluster => failover.uncordon;
        POST   "/v1/clusters/{name}/taints"   TaintCluster    => failover.taint;
        POST   "/v1/clusters/{name}/rescue"   RescueWorkloads => failover.rescue;
        DELETE "/v1/clusters/{name}/rescue"   RemoveRescueTolerations => failover.remove_rescue_tolerations;
        POST   "/v1/clusters/{name}/drain"    DrainCluster    => moves.drain, job_or_plan();
        POST   "/v1/clusters/{name}/failback" FailBackCluster => moves.fail_back, job_or_plan();
        POST   "/v1/moves"                    CreateMove      => moves.create, job_or_plan();
        GET    "/v1/evictions"                ListEvictions   => resources.evictions;

        GET    "/v1/taint-policies"        ListTaintPolicies  => failover.policies;
        GET    "/v1/taint-policies/{name}" GetTaintPolicy     => failover.policy;
        POST   "/v1/taint-policies"        CreateTaintPolicy  => failover.create_policy;
        PUT    "/v1/taint-policies/{name}" ReplaceTaintPolicy => failover.update_policy;
        DELETE "/v1/taint-policies/{name}" DeleteTaintPolicy  => failover.delete_policy;

        GET    "/v1/jobs"               ListJobs        => jobs.list;
        GET    "/v1/jobs/{id}"          GetJob          => jobs.get;
        POST   "/v1/jobs/{id}/approve"  ApproveJob      => engine.approve;
        POST   "/v1/jobs/{id}/cancel"   CancelJob       => jobs.cancel;
        POST   "/v1/jobs/{id}/retry"    RetryJob        => engine.retry;
        POST   "/v1/jobs/{id}/rollback" RollBackJob     => roll_back, job_or_plan();
        POST   "/v1/jobs/{id}/restore"  RestoreEdits    => writes.restore_edits, text(writes);
        GET    "/v1/jobs/{id}/events"   StreamJobEvents => (job_events), events(|event: &JobEvent| event.id.to_string())
            | header("Last-Event-ID", "lastEventId");
        GET    "/v1/job-events" StreamJobTransitions => (job_transitions), events(|change: &JobTransition| change.id.to_string())
            | header("Last-Event-ID", "lastEventId");

        POST   "/v1/migrations"         CreateMigration  => migrations.create, migration();
        POST   "/v1/migrations/release" ReleaseResources => migrations.release, job_or_plan();
        POST   "/v1/kubefed/migrations" CreateHandover   => migrations.hand_over, job_or_plan();
        POST   "/v1/kubefed/convert"    ConvertKubefed   => (kubefed::convert), conversion()
            | body_in("manifests") | offline();

        POST   "/v1/propagation/pause"      PausePropagation        => propagation.pause | idempotent();
        POST   "/v1/propagation/resume"     ResumePropagation       => propagation.resume | idempotent();
        GET    "/v1/propagation/pauses"     ListPauses              => propagation.pauses;
        GET    "/v1/propagation/pending"    ListPendingChanges      => propagation.pending;
        GET    "/v1/propagation/scheduling" ListSuspendedScheduling => propagation.suspended_scheduling;
        POST   "/v1/propagation/scheduling" SetScheduling           => propagation.set_scheduling;
        POST   "/v1/rollouts"               CreateRollout           => propagation.roll_out, job_or_plan();

        GET    "/v1/resources/{type}/{name}/describe" DescribeResource => resources.describe, text(description);
        GET    "/v1/resources/{type}/{name}/trace"    TraceResource    => resources.trace, text(trace);
        GET    "/v1/explain/{path}"                   ExplainType      => resources.explain, text(explanation);
        GET    "/v1/api-resources"                    ListApiResources => resources.api_resources, text(api_resources);
        GET    "/v1/watch/{type}"                     WatchResources   => (watch), events(|_| String::new());
        GET    "/v1/top/pods"  TopPods  => (resources::top_pods), top(top_pods, |top| &mut top.items) | compressed();
        GET    "/v1/top/nodes" TopNodes => (resources::top_nodes), top(top_nodes, |top| &mut top.items) | compressed();

        POST   "/v1/resources"               CreateResources => writes.create, text(writes) | body_in("manifests");
        PUT    "/v1/resources"               ApplyResources  => writes.apply, text(writes) | body_in("manifests");
        PUT    "/v1/resources/{type}/{name}" ReplaceResource => writes.replace, text(writes) | body_in("manifest");
        PATCH  "/v1/resources/{type}/{name}" PatchResource   => (resources::patch), text(writes) | body_in("patch");
        DELETE "/v1/resources/{type}/{name}" DeleteResource  => writes.delete, text(writes) | idempotent();
        POST   "/v1/resources/{type}/{name}/label"    LabelResource    => writes.label, text(writes);
        POST   "/v1/resources/{type}/{name}/annotate" AnnotateResource => writes.annotate, text(writes);
        POST   "/v1/resources/{type}/{name}/restart"  RestartResource  => writes.restart, text(writes);
        POST   "/v1/resources/{type}/{name}/repair"   RepairResource   => writes.repair, text(writes);

        GET    "/v1/resources/{type}/{name}/clusters/{cluster}" GetInCluster   => resources.get_in_cluster;
        PATCH  "/v1/resources/{type}/{name}/clusters/{cluster}" PatchInCluster => (resources::patch_in_cluster), text(writes) | body_in("patch");
        GET    "/v1/export" ExportResources => resources.export, export();
    };
    bindings.extend(resources::reads());
    bindings.extend(pods::streams());
    bindings
}

async fn who_am_i(call: Call, _: WhoAmIRequest) -> Result<Identity> {
    Ok(call.session.identity())
}

async fn job_events(call: Call, request: StreamJobEventsRequest) -> Result<Feed<JobEvent>> {
    call.gateway.jobs.events(&call.session, request).await
}

async fn job_transitions(
    call: Call,
    request: StreamJobTransitionsRequest,
) -> Result<Feed<JobTransition>> {
    call.gateway.jobs.transitions(&call.session, request).await
}

async fn watch(call: Call, request: WatchResourcesRequest) -> Result<Feed<WatchEvent>> {
    call.gateway.resources.watch(&call.session, request).await
}
