// The parts of the API's messages that the console reads. /openapi.json describes every field.

/**
 * @typedef {{apiVersion: string, kind: string, namespace: string, name: string}} ObjectRef
 * @typedef {{path: string, live?: unknown, proposed?: unknown}} Difference
 * @typedef {{code: string, severity: "warning" | "risk" | "blocker", object?: ObjectRef, cluster: string,
 *   message: string, differences?: Difference[]}} Finding
 * @typedef {{name: string, ok: boolean, observedAt?: string, reason?: string, message?: string}} ClusterStatus
 * @typedef {{title: string, reason: string, detail: string, status?: number, findings?: Finding[],
 *   clusters?: ClusterStatus[], impact?: MemberImpact[], planId?: string, plan?: any}} Problem
 * @typedef {{user: string, groups: string[], issuer: string, expiresAt?: string}} Identity
 * @typedef {{apiVersion: string, kind: string, metadata: {name: string, namespace?: string,
 *   labels?: Record<string, string>, annotations?: Record<string, string>}, spec?: any, status?: any}} Manifest
 * @typedef {{type: string, namespace: string, name: string}} WorkloadName
 * @typedef {{dryRun?: boolean, accept?: string[], expectPlan?: string, requestId?: string}} Guard The fields that make a
 *   write safe.
 */

/**
 * @template Item
 * @typedef {{items: Item[], warnings?: string[], nextPageToken: string}} Page
 */

/**
 * @typedef {{code: string, urgency: "critical" | "warning" | "notice", cluster: string, object?: ObjectRef,
 *   message: string, nextStep: string, since?: string, jobId?: string, pauseId?: string}} HealthItem
 * @typedef {Page<HealthItem> & {counts: {code: string, count: number}[], partial: boolean}} Health
 * @typedef {{object: ObjectRef, clusters: string[], commonIn: string[], absent: boolean,
 *   fields: {path: string, common?: unknown, value?: unknown}[]}} Variant
 * @typedef {{clusters: string[], namespace: string, resources: {type: string, name: string}[],
 *   related?: string[]}} AdoptionRequest
 * @typedef {{object: ObjectRef, companions: ObjectRef[], clusters: string[], managed: boolean, unmanagedIn: string[],
 *   alike: boolean, variants: Variant[], notCompared: ObjectRef[], owners: {tool: string, name: string}[],
 *   findings: Finding[], adoption?: {path: string, request: AdoptionRequest}}} App
 * @typedef {{cluster: string, object: Manifest, ownValues: {path: string, shared?: unknown, own?: unknown}[],
 *   message?: string}} InCluster
 * @typedef {{manifests: Manifest[], omitted: ObjectRef[], warnings: string[]}} Export
 * @typedef {{time: string, caller: string, source: string, operation: string, target?: Record<string, unknown>,
 *   outcome: string, detail?: string, jobId?: string, requestId: string,
 *   objects: {name: string, change?: string, paths?: string[]}[]}} AuditRecord
 */

/**
 * @typedef {{key: string, value?: string, effect: string, addedAt?: string}} Taint
 * @typedef {{object: ObjectRef, cluster: string, reason: string, startedAt?: string, placedIn: string[],
 *   preserved: boolean, purgeMode?: string}} Eviction
 * @typedef {{cluster: string, object: ObjectRef, fate: "created" | "updated" | "blocked" | "deleted" | "released",
 *   managed: boolean, differences: Difference[], restartsPods: boolean, paused: boolean, certain: boolean,
 *   message?: string}} MemberImpact
 * @typedef {{nodes: number, readyNodes: number}} ClusterCapacity
 * @typedef {{name: string, ready: boolean, message: string, version: string, mode?: string, region: string,
 *   labels: Record<string, string>, taints: Taint[], cordoned: boolean, leaving: boolean, capacity?: ClusterCapacity,
 *   placedCount?: number, placed?: {object: ObjectRef, replicas?: number, paused: boolean}[], evictions: Eviction[],
 *   pendingDeletions: MemberImpact[], warnings: string[]}} Cluster
 * @typedef {{object: ObjectRef, cluster: string, verdict: string, message: string, evictedAfter?: string,
 *   destinations: string[]}} Forecast
 * @typedef {{taints: Taint[], forecasts: Forecast[], findings: Finding[], partial: boolean}} TaintResult
 * @typedef {{rescued: Eviction[], partial: boolean}} RescueResult
 * @typedef {{conditionType: string, operator: string, statusValues: string[]}} ConditionTest
 * @typedef {{cluster: string, present: Taint[], added: Taint[], removed: Taint[]}} TaintEffect
 * @typedef {{name: string, targetClusters?: {clusterNames?: string[], exclude?: string[], labelSelector?: object,
 *   fieldSelector?: object}, addOnConditions: ConditionTest[], removeOnConditions: ConditionTest[], taints: Taint[],
 *   resourceVersion: string, clusters: TaintEffect[], findings: Finding[]}} TaintPolicy
 * @typedef {{cluster: Cluster, arrivals: {object: ObjectRef, policy?: ObjectRef, certain: boolean}[]}} JoinResult
 * @typedef {{object: ObjectRef, clusters: {cluster: string, before?: number, after?: number, certain: boolean}[],
 *   companions: ObjectRef[], stopsFirst: boolean}} PlannedMove
 * @typedef {{moves: PlannedMove[], skipped: SkippedObject[]}} MovePlan
 */

/**
 * @typedef {{name: string, count: number, cpuMillicores: number, memoryBytes: number,
 *   capacity?: {cpuMillicores: number, memoryBytes: number}}} UsageSum
 * @typedef {{cluster: string, namespace: string, name: string, cpuMillicores: number, memoryBytes: number,
 *   containers?: {name: string, cpuMillicores: number, memoryBytes: number}[]}} PodUsage
 * @typedef {{totals?: {fleet?: UsageSum, clusters: UsageSum[]}, clusters: ClusterStatus[], partial: boolean,
 *   warnings: string[]}} Usage
 */

/**
 * @typedef {{name: string, type: string, priority: number}} Column
 * @typedef {{cluster: string, namespace: string, name: string, managed?: boolean, cells?: unknown[],
 *   staleClusters?: string[], type?: string, object?: any}} ResourceItem
 * @typedef {Page<ResourceItem> & {columns: Column[], clusters: ClusterStatus[]}} ResourceList
 * @typedef {{type: string, item?: ResourceItem, createdAt?: string, cluster?: ClusterStatus, columns?: Column[],
 *   warnings?: string[]}} WatchEvent
 * @typedef {{name: string, apiVersion: string, kind: string}} ApiResource
 * @typedef {{type: string, status: string, reason: string, message: string, changedAt?: string}} Condition
 * @typedef {{namespace: string, name: string, ready: string, status: string, restarts: string,
 *   node: string}} RelatedPod
 * @typedef {{type: string, reason: string, message: string, source: string, count: number,
 *   lastSeenAt?: string}} ObjectEvent
 * @typedef {{cluster: string, managed: boolean, object: Manifest, essentials: {name: string, value: string}[],
 *   conditions: Condition[], owners: ObjectRef[], pods: RelatedPod[], events: ObjectEvent[],
 *   warnings: string[]}} Description
 * @typedef {{name: string, state: string, explanation: string, stale: boolean, status?: ClusterStatus, health?: string,
 *   overrides: {policy: ObjectRef, applied: boolean, error?: string}[], work?: {object: ObjectRef, suspended: boolean},
 *   live?: {managed: boolean, replicas?: number, readyReplicas?: number, differences: Difference[]}}} ClusterTrace
 * @typedef {{template: ObjectRef, summary: string, claim?: {policy?: ObjectRef, explanation: string, rivals: ObjectRef[]},
 *   binding?: {object: ObjectRef, conditions: Condition[], requiredBy: ObjectRef[]}, clusters: ClusterTrace[],
 *   readyReplicas?: number, warnings: string[]}} Trace
 * @typedef {{text: string, time?: string, partial: boolean}} LogLine
 */

/**
 * @typedef {{object: ObjectRef, cluster: string, state: string, message: string}} ObjectResult
 * @typedef {{name: string, state: string}} Step
 * @typedef {{id: string, kind: string, state: string, caller: string, clusters: string[], request?: any, steps: Step[],
 *   objects?: ObjectResult[], error?: Problem, createdAt: string, startedAt?: string, endedAt?: string,
 *   findings?: Finding[], summary?: string, impact?: MemberImpact[], planId?: string, approvedBy?: string[],
 *   cancelledBy?: string, retriedBy?: string, rolledBackBy?: string[], requiresOtherApprover?: boolean,
 *   stillUndoing?: boolean, namespace?: string,
 *   approval?: {findings: Finding[], approvedBy?: string}}} Job
 * @typedef {{id: number, time: string, state: string, step: string, message: string}} JobEvent
 */

/**
 * @typedef {{object: ObjectRef, cluster: string, reason: string, message: string}} SkippedObject
 * @typedef {{policy: ObjectRef, clusters: string[]}} PolicyChange
 * @typedef {{objects: {object: ObjectRef, clusters: string[], policy: string, requiredBy?: ObjectRef}[],
 *   skipped: SkippedObject[], findings: Finding[], manifests: Manifest[],
 *   extendedPolicies: PolicyChange[], variants: Variant[]}} MigrationPlan
 * @typedef {{migration: MigrationPlan, originals: Manifest[]}} HandoverPlan
 * @typedef {{objects: {object: ObjectRef, clusters: string[], keepsTemplate: boolean}[], skipped: SkippedObject[],
 *   findings: Finding[], deletedPolicies: ObjectRef[], narrowedPolicies: PolicyChange[], moves?: PlannedMove[],
 *   restored: ObjectRef[]}} RollbackPlan
 * @typedef {{manifests: Manifest[], findings: Finding[], lossy: boolean, variants: Variant[],
 *   clusters: {name: string, endpoint: string, labels: Record<string, string>}[]}} Conversion
 */

/**
 * @typedef {{id: string, external: boolean, owner: string, reason: string, target?: ObjectRef, clusters: string[],
 *   allClusters: boolean, createdAt?: string, expiresAt?: string, endedAt?: string, breaches: Finding[],
 *   overdue: boolean, overdueReason?: string}} Pause
 * @typedef {{object: ObjectRef, cluster: string, state: string, message: string, differences: Difference[],
 *   driftedBy: string[], pauseIds: string[]}} PendingChange
 * @typedef {{pause: Pause, objects: ObjectResult[], findings: Finding[], partial: boolean}} PauseResult
 * @typedef {{pauses: Pause[], objects: ObjectResult[], findings: Finding[], partial: boolean,
 *   jobId: string}} ResumeResult
 * @typedef {{clusters: string[], soak?: string, requireApproval?: boolean, labelSelector?: string}} Wave
 * @typedef {{waves: Wave[], objects: ObjectResult[], findings: Finding[]}} RolloutPlan
 */

export {};
