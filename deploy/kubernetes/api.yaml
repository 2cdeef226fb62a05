apiVersion: apps/v1
kind: Deployment
metadata: { name: api }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: api }
  template:
    metadata:
      labels: { app.kubernetes.io/component: api }
    spec:
      containers:
        - name: folioscope
          args: [folioscope, serve, --host, 0.0.0.0]
          ports: [{ name: http, containerPort: 8000 }]
          # Not /readyz: a missing worker would make every replica unready, hiding the metrics that scale workers.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 300 }
          readinessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 6Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: api
  labels: { app.kubernetes.io/component: api }
spec:
  selector: { app.kubernetes.io/component: api }
  ports: [{ name: http, port: 8000, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: api }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: api }
