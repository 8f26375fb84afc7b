# What to render: `host` is the gateway, for the cluster that runs it. `karmada` is its RBAC on the
# control plane, and `member` its RBAC in each member. See docs/deploying.md.
render: host

image:
  # Build the image from the Dockerfile, and push it where the cluster can pull it.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullSecrets: []

replicas: 2

# The Secret whose key `kubeconfig` leads to the Karmada control plane.
kubeconfigSecret: ""
# The Secret whose key `url` is the PostgreSQL URL.
databaseSecret: ""
# A Secret of type kubernetes.io/tls. Without one, set allowPlainHttp and end TLS in front.
tlsSecret: ""
allowPlainHttp: false

oidc:
  issuer: ""
  audience: ""
  # The public client with which the console signs people in.
  clientId: ""
# The Secret whose key `signing-key.pem` all replicas share, to trust `karmada-gateway token`.
localKeySecret: ""

# The webhooks, by name. See docs/notifications.md.
webhooks: {}
#  ops-chat:
#    # The Secret whose key `url` is the receiver's URL, and whose key `secret` signs the requests.
#    secretName: ops-chat
#    # cloudevents, or text for a chat tool.
#    format: text
#    # Whether text is signed too. Otherwise it needs no key `secret`.
#    signed: false
#    # Whether to trust only the authorities in that Secret's key `ca.crt`.
#    privateCa: false
#    events: [job.waiting, job.failed, pause.overdue, pause.breached]
#    source: production
#    timeout: 10s
#    allowPlainHttp: false

# Any other settings, as the text of the TOML file.
settings: ""

# Who that kubeconfig authenticates as.
identity:
  user: karmada-gateway
  # Its groups other than system:authenticated, which Karmada's proxy must be able to impersonate.
  groups: []

# People's rights, which `render: karmada` and `render: member` add. See docs/teams.md.
grants: []
#  - role: operator                   # viewer, operator or admin
#    namespace: shop                  # leave it out for the whole fleet
#    users: [oidc:alice]
#    groups: [oidc:shop-team]
#    clusters: [member1, member2]     # all by default
#    resources: [widgets.example.com] # further types
#    team: shop                       # tells two grants of one role and namespace apart

cache:
  enabled: true
  memory: 512Mi
  # By API group. Both the gateway's setting and its RBAC in the members are made from this.
  resources:
    "": [pods, nodes, namespaces, services]
    apps: [deployments, replicasets, statefulsets, daemonsets]
    batch: [jobs, cronjobs]
  # What the inventory caches besides. Without the right on one of these, each inventory lists it anew.
  companions:
    "": [configmaps, persistentvolumeclaims, serviceaccounts]
    autoscaling: [horizontalpodautoscalers]
    networking.k8s.io: [ingresses]
    policy: [poddisruptionbudgets]

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# More of the pod's env, volumes and volumeMounts, as Kubernetes writes them: for an HTTPS_PROXY,
# an issuer's or the database's authority, or a member's kubeconfig.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
