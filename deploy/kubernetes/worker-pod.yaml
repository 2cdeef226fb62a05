# A rollout waits until a new worker has loaded its models. There is no liveness probe, since a restart would not
# fix a database outage.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  progressDeadlineSeconds: 1800
  template:
    spec:
      containers:
        - name: folioscope
          readinessProbe:
            exec: { command: [sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."] }
            timeoutSeconds: 5
