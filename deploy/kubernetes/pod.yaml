# The pod settings shared by the API and all workers.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  template:
    spec:
      # A Service named folioscope would otherwise add FOLIOSCOPE_PORT and more, which are rejected as unknown settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: folioscope
          image: folioscope
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: secrets }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: models, mountPath: /models }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: models, emptyDir: {} } # a shared PersistentVolumeClaim avoids a download per pod
