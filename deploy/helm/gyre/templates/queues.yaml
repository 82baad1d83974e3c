{{- range $key, $queue := .Values.queues }}
{{- $agent := include "gyre.container" (list $ false) | fromYaml }}
{{- $_ := mergeOverwrite $agent (dict "name" "agent" "image" ($queue.image | default $agent.image)) (deepCopy ($queue.container | default dict)) }}
{{- $server := dict "name" "GYRE_SERVER" "value" (include "gyre.serverUrl" $) }}
{{- $_ := set $agent "env" (prepend ($agent.env | default list) $server) }}
{{- /* A pod that is deleted first finishes its items, for up to an hour. */}}
{{- $spec := mergeOverwrite (dict "terminationGracePeriodSeconds" 3600) (include "gyre.podSpec" $ | fromYaml) (deepCopy ($queue.podSpec | default dict)) }}
{{- $_ := set $spec "containers" (prepend ($spec.containers | default list) $agent) }}
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ $.Release.Name }}-agent-{{ $key }}
  labels:
    gyre/fleet: {{ $.Release.Name }}-agents
  annotations:
    gyre/queue: {{ $queue.queue | default $key | quote }}
    gyre/max-pods: {{ quote $queue.maxPods }}
    gyre/slots: {{ $queue.slots | default 1 | quote }}
    gyre/idle-seconds: {{ $queue.idleSeconds | default 60 | quote }}
template:
  metadata:
    labels: {{ merge (include "gyre.labels" (list $ "agent") | fromYaml) ($queue.labels | default dict) | toJson }}
    annotations: {{ $queue.annotations | default dict | toJson }}
  spec: {{- toYaml $spec | nindent 4 }}
{{- end }}
