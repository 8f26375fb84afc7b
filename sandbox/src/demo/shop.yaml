apiVersion: v1
kind: Namespace
metadata: {name: demo-shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: storefront, namespace: demo-shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: storefront-settings, namespace: demo-shop}
data: {CURRENCY: EUR, PAGE_SIZE: "24"}
---
apiVersion: v1
kind: Secret
metadata: {name: storefront-keys, namespace: demo-shop}
stringData: {COOKIE_KEY: sample-value-for-the-demo}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: demo-shop-photos}
spec:
  storageClassName: demo-shop
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteMany]
  hostPath: {path: /srv/photos}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: storefront-photos, namespace: demo-shop}
spec:
  storageClassName: demo-shop
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 5Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: storefront, namespace: demo-shop}
spec:
  selector: {app: storefront}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront, namespace: demo-shop, labels: {app: storefront}}
spec:
  replicas: 3
  selector: {matchLabels: {app: storefront}}
  template:
    metadata:
      labels: {app: storefront}
      annotations:
        log.stand-in.invalid/storefront: |
          storefront 4.2 listening on :8080
          GET /products 200 12ms
          POST /cart 201 31ms
          GET /photos/1042.jpg 404 2ms
    spec:
      serviceAccountName: storefront
      containers:
        - name: storefront
          image: registry.example/storefront:4.2
          ports: [{containerPort: 8080}]
          resources: {requests: {cpu: 250m, memory: 128Mi}}
          envFrom:
            - configMapRef: {name: storefront-settings}
            - secretRef: {name: storefront-keys}
          volumeMounts: [{name: photos, mountPath: /photos}]
      volumes:
        - {name: photos, persistentVolumeClaim: {claimName: storefront-photos}}
