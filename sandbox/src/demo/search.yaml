apiVersion: v1
kind: Namespace
metadata: {name: demo-search}
---
apiVersion: v1
kind: Service
metadata: {name: index, namespace: demo-search}
spec:
  clusterIP: None
  selector: {app: index}
  ports: [{name: query, port: 7700}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: index, namespace: demo-search, labels: {app: index}}
spec:
  serviceName: index
  replicas: 2
  selector: {matchLabels: {app: index}}
  template:
    metadata:
      labels: {app: index}
      annotations:
        log.stand-in.invalid/index: |
          index 3.0 listening on :7700
          loaded 18204 documents
    spec:
      containers:
        - {name: index, image: "registry.example/index:3.0"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crawler, namespace: demo-search, labels: {app: crawler}}
spec:
  replicas: 1
  selector: {matchLabels: {app: crawler}}
  template:
    metadata:
      labels: {app: crawler}
      annotations:
        log.stand-in.invalid/crawler: |
          crawler 0.7 started
          fetched 120 pages, 3 changed
    spec:
      containers:
        - {name: crawler, image: "registry.example/crawler:0.7"}
