{{/*
The name of one of the release's resources, from (list $ PART). A group may be called anything, so a name that had
to be changed or cut gets a digest. 52 characters leave a StatefulSet room for its revision label.
*/}}
{{- define "demaq.name" -}}
{{- $wanted := printf "%s-%s" (index . 0).Release.Name (index . 1) -}}
{{- if and (le (len $wanted) 52) (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" $wanted) -}}
{{- $wanted -}}
{{- else -}}
{{- $legal := regexReplaceAll "^[^a-z]+" (regexReplaceAll "[^a-z0-9]+" (lower $wanted) "-") "" -}}
{{- printf "%s-%s" ($legal | trunc 43 | trimSuffix "-" | default "demaq") (sha256sum $wanted | trunc 8) -}}
{{- end -}}
{{- end }}

{{- define "demaq.selector" -}}
app.kubernetes.io/name: demaq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "demaq.labels" -}}
{{ include "demaq.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version }}
{{- end }}

{{/* From (list $ GROUP). */}}
{{- define "demaq.workerName" -}}
{{ include "demaq.name" (list (index . 0) (printf "worker-%s" (index . 1).name)) }}
{{- end }}

{{- define "demaq.workerSelector" -}}
{{ include "demaq.selector" (index . 0) }}
app.kubernetes.io/component: worker
demaq/workers: {{ include "demaq.workerName" . }}
{{- end }}

{{- define "demaq.gatewaySelector" -}}
{{ include "demaq.selector" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{/* Named for its content: a change rolls the pods, and no running pod sees half of a new plan. */}}
{{- define "demaq.configName" -}}
{{- $content := list .Values.plan.digest .Values.plan.files .Values.kafka.settings -}}
{{ include "demaq.name" (list . (printf "config-%s" (toJson $content | sha256sum | trunc 10))) }}
{{- end }}

{{/* A ConfigMap's key cannot be a path. */}}
{{- define "demaq.fileKey" -}}
file-{{ sha256sum .path | trunc 12 }}
{{- end }}

{{- define "demaq.planPath" -}}
{{ .Values.plan.imagePath | default "/plan" }}
{{- end }}

{{/* Helm reads every number as a float, and would print a million as 1e+06. */}}
{{- define "demaq.text" -}}
{{ kindIs "float64" . | ternary (int64 .) . }}
{{- end }}

{{/* The name of the port on which the gateway's Service takes web requests. */}}
{{- define "demaq.webPort" -}}
{{ .Values.gateway.tls.secret | empty | ternary "http" "https" }}
{{- end }}
