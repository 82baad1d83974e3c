{{- $server := .Values.server }}
{{- if $server.enabled }}
{{- $name := printf "%s-server" .Release.Name }}
{{- $labels := include "gyre.labels" (list . "server") }}
{{- $stateless := and $server.database $server.storage }}
{{- if and (gt (int $server.replicas) 1) (not $stateless) }}
{{- fail "more than one server takes both server.database and server.storage" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ $server.replicas }}
  strategy: {type: {{ if $stateless }}RollingUpdate{{ else }}Recreate{{ end }}}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "gyre.podSpec" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: server
          {{- include "gyre.container" (list . true) | nindent 10 }}
          command: [gyre, server, "--listen=0.0.0.0:7420"]
          {{- $args := $server.args }}
          {{- range $flag := list "database" "storage" }}
          {{- with get $server $flag }}{{ $args = append $args (printf "--%s=%s" $flag .) }}{{ end }}
          {{- end }}
          args: {{ toJson $args }}
          env:
            - {name: GYRE_HOME, value: /data/gyre}
            - name: GYRE_ADMIN_TOKEN
              valueFrom: {{- include "gyre.adminToken" . | nindent 16 }}
          {{- with $server.envSecret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          ports: [{name: http, containerPort: 7420}]
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson $server.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: data
          {{- if $server.volume }}
          {{- toYaml $server.volume | nindent 10 }}
          {{- else if $stateless }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ $name }}}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  type: {{ $server.serviceType }}
  selector: {{- $labels | nindent 4 }}
  ports: [{name: http, port: 7420, targetPort: http}]
{{- if not (or $server.volume $stateless) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote $server.size }}}}
  {{- with $server.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- if not .Values.adminTokenSecret }}
{{- $secret := printf "%s-admin" .Release.Name }}
---
# The farm knows only its first token, so this lasts as long as the farm's data.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  annotations: {helm.sh/resource-policy: keep}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $secret | dig "data" "token" (randAlphaNum 40 | b64enc) }}
{{- end }}
{{- end }}
