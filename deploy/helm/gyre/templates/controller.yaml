{{- $name := printf "%s-controller" .Release.Name }}
{{- $fleet := printf "%s-agents" .Release.Name }}
{{- $labels := include "gyre.labels" (list . "controller") }}
# The controller fills this with a token for each queue.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $fleet }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [podtemplates], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list, create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $fleet }}], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "gyre.podSpec" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      containers:
        - name: controller
          {{- include "gyre.container" (list . true) | nindent 10 }}
          command: [gyre, kubernetes, --fleet={{ $fleet }}]
          env:
            - {name: GYRE_SERVER, value: {{ include "gyre.serverUrl" . | quote }}}
            - name: GYRE_TOKEN
              valueFrom: {{- include "gyre.adminToken" . | nindent 16 }}
          resources: {{ toJson .Values.controller.resources }}
