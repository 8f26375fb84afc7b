apiVersion: v1
kind: Namespace
metadata: {name: demo-billing}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: invoicer-rates, namespace: demo-billing}
data: {VAT_PERCENT: "21"}
---
apiVersion: v1
kind: Secret
metadata: {name: invoicer-mail, namespace: demo-billing}
stringData: {SMTP_PASSWORD: sample-value-for-the-demo}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: invoicer, namespace: demo-billing, labels: {app: invoicer}}
spec:
  replicas: 2
  selector: {matchLabels: {app: invoicer}}
  template:
    metadata:
      labels: {app: invoicer}
      annotations:
        log.stand-in.invalid/invoicer: |
          invoicer 1.9 started, VAT is 21%
          sent invoice 2041
          mail server is busy; retrying invoice 2042
    spec:
      containers:
        - name: invoicer
          image: registry.example/invoicer:1.9
          envFrom:
            - configMapRef: {name: invoicer-rates}
            - secretRef: {name: invoicer-mail}
