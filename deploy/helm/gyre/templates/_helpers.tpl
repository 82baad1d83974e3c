{{- define "gyre.image" -}}
{{ required "set image to one built from deploy/Dockerfile" .Values.image }}
{{- end }}

{{- define "gyre.serverUrl" -}}
{{- if not (or .Values.server.enabled (and .Values.serverUrl .Values.adminTokenSecret)) }}
{{- fail "with no server in the chart, set serverUrl and adminTokenSecret" }}
{{- end -}}
{{ .Values.serverUrl | default (printf "http://%s-server:7420" .Release.Name) }}
{{- end }}

{{- define "gyre.adminToken" -}}
secretKeyRef: {name: {{ .Values.adminTokenSecret | default (printf "%s-admin" .Release.Name) | quote }}, key: token}
{{- end }}

{{/* Takes the root context and a component's name. */}}
{{- define "gyre.labels" -}}
app.kubernetes.io/name: gyre
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* What the specs of all pods share. It meets the "restricted" Pod Security Standard. */}}
{{- define "gyre.podSpec" -}}
{{- $security := dict "runAsNonRoot" true "runAsUser" 7420 "runAsGroup" 7420 "fsGroup" 7420 "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{ mergeOverwrite (dict "enableServiceLinks" false "securityContext" $security) (deepCopy .Values.podSpec) | toYaml }}
{{- end }}

{{/* Takes the root context, and whether the container's files are read-only. */}}
{{- define "gyre.container" -}}
image: {{ include "gyre.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: {{ last . }}
{{- end }}
