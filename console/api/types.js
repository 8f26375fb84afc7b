// The parts of the API's messages that the console reads. /openapi.json describes every field.

/**
 * @typedef {{apiVersion: string, kind: string, namespace: string, name: string}} ObjectRef
 * @typedef {{path: string, live?: unknown, proposed?: unknown}} Difference
 * @typedef {{code: string, severity: "warning" | "risk" | "blocker", object?: ObjectRef, cluster: string,
 *   message: string, differences?: Difference[]}} Finding
 * @typedef {{name: string, ok: boolean, observedAt?: string, reason?: string, message?: string}} ClusterStatus
 * @typedef {{title: string, reason: string, detail: string, status?: number, findings?: Finding[],
 *   clusters?: ClusterStatus[]}} Problem
 * @typedef {{user: string, groups: string[], issuer: string, expiresAt?: string}} Identity
 * @typedef {{apiVersion: string, kind: string, metadata: {name: string, namespace?: string,
 *   labels?: Record<string, string>, annotations?: Record<string, string>}, spec?: any}} Manifest
 * @typedef {{dryRun?: boolean, accept?: string[], requestId?: string}} Guard The fields that make a write safe.
 */

/**
 * @typedef {{key: string, value?: string, effect: string, addedAt?: string}} Taint
 * @typedef {{object: ObjectRef, cluster: string, reason: string, startedAt?: string, placedIn: string[],
 *   preserved: boolean}} Eviction
 * @typedef {{cluster: string, object: ObjectRef, fate: "created" | "updated" | "blocked" | "deleted" | "released",
 *   managed: boolean}} MemberImpact
 * @typedef {{nodes: number, readyNodes: number}} ClusterCapacity
 * @typedef {{name: string, ready: boolean, message: string, version: string, mode?: string, region: string,
 *   labels: Record<string, string>, taints: Taint[], cordoned: boolean, leaving: boolean, capacity?: ClusterCapacity,
 *   placedCount?: number, placed?: {object: ObjectRef, replicas?: number, paused: boolean}[], evictions: Eviction[],
 *   pendingDeletions: MemberImpact[], warnings: string[]}} Cluster
 * @typedef {{object: ObjectRef, cluster: string, verdict: string, message: string, evictedAfter?: string,
 *   destinations: string[]}} Forecast
 * @typedef {{taints: Taint[], forecasts: Forecast[], findings: Finding[], partial: boolean}} TaintResult
 * @typedef {{rescued: Eviction[], findings: Finding[], partial: boolean}} RescueResult
 * @typedef {{impact: MemberImpact[], findings: Finding[]}} UnjoinPlan
 */

/**
 * @typedef {{name: string, count: number, cpuMillicores: number, memoryBytes: number,
 *   capacity?: {cpuMillicores: number, memoryBytes: number}}} UsageSum
 * @typedef {{cluster: string, namespace: string, name: string, cpuMillicores: number, memoryBytes: number}} PodUsage
 * @typedef {{totals?: {fleet?: UsageSum, clusters: UsageSum[]}, clusters: ClusterStatus[], partial: boolean,
 *   warnings: string[]}} Usage
 */

/**
 * @typedef {{name: string, type: string, priority: number}} Column
 * @typedef {{cluster: string, namespace: string, name: string, managed?: boolean, cells?: unknown[],
 *   staleClusters?: string[]}} ResourceItem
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
 * @typedef {{name: string, state: string, explanation: string, stale: boolean, status?: ClusterStatus,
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
 *   cancelledBy?: string, retriedBy?: string, rolledBackBy?: string[],
 *   approval?: {findings: Finding[], approvedBy?: string}}} Job
 * @typedef {{id: number, time: string, state: string, step: string, message: string}} JobEvent
 */

/**
 * @typedef {{object: ObjectRef, cluster: string, reason: string, message: string}} SkippedObject
 * @typedef {{policy: ObjectRef, clusters: string[]}} PolicyChange
 * @typedef {{objects: {object: ObjectRef, clusters: string[], policy: string, requiredBy?: ObjectRef}[],
 *   skipped: SkippedObject[], findings: Finding[], manifests: Manifest[],
 *   extendedPolicies: PolicyChange[]}} MigrationPlan
 * @typedef {{migration: MigrationPlan, originals: Manifest[]}} HandoverPlan
 * @typedef {{objects: {object: ObjectRef, clusters: string[], keepsTemplate: boolean}[], skipped: SkippedObject[],
 *   findings: Finding[], deletedPolicies: ObjectRef[], narrowedPolicies: PolicyChange[]}} RollbackPlan
 * @typedef {{manifests: Manifest[], findings: Finding[], lossy: boolean,
 *   clusters: {name: string, endpoint: string, labels: Record<string, string>}[]}} Conversion
 */

/**
 * @typedef {{id: string, external: boolean, owner: string, reason: string, target?: ObjectRef, clusters: string[],
 *   allClusters: boolean, createdAt?: string, expiresAt?: string, endedAt?: string, breaches: Finding[]}} Pause
 * @typedef {{object: ObjectRef, cluster: string, state: string, message: string, differences: Difference[],
 *   driftedBy: string[], pauseIds: string[]}} PendingChange
 * @typedef {{pause: Pause, objects: ObjectResult[], findings: Finding[], partial: boolean}} PauseResult
 * @typedef {{pauses: Pause[], objects: ObjectResult[], findings: Finding[], partial: boolean,
 *   jobId: string}} ResumeResult
 * @typedef {{clusters: string[], soak?: string, requireApproval?: boolean}} Wave
 * @typedef {{waves: Wave[], objects: ObjectResult[], findings: Finding[]}} RolloutPlan
 */

export {};
