apiVersion: v1
kind: Namespace
metadata: {name: demo-web}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: frontend, namespace: demo-web}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: frontend}
  placement:
    clusterAffinity: {clusterNames: [MEMBERS]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: frontend, namespace: demo-web, labels: {app: frontend}}
spec:
  replicas: 2
  selector: {matchLabels: {app: frontend}}
  template:
    metadata:
      labels: {app: frontend}
      annotations:
        log.stand-in.invalid/frontend: |
          listening on :3000
          GET / 200 4ms
          GET /basket 200 11ms
    spec:
      containers:
        - {name: frontend, image: "registry.example/frontend:5.1"}
