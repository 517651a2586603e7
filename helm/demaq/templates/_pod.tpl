{{/* What all pods share. */}}

{{- define "demaq.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with .Values.pod.user }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values.pod $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The gateway's container passes its own values as .gateway, beside .Values and .Chart. */}}
{{- define "demaq.container" -}}
{{- $gateway := get . "gateway" | default dict -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - name: DEMAQ_BOOTSTRAP
    value: {{ .Values.kafka.bootstrap | quote }}
  - name: DEMAQ_KAFKA_CONFIG
    value: /etc/demaq/kafka/client.properties
  - name: DEMAQ_LOG_FORMAT
    value: {{ .Values.logFormat }}
  {{- /* Compiled rule sets go into the pod's temporary volume, which outlasts a restart of the container. */}}
  - name: XDG_CACHE_HOME
    value: /tmp/cache
  {{- range $name, $value := .Values.variables }}
  - name: {{ printf "DEMAQ_VAR_%s" $name | quote }}
    {{- /* Kubernetes would take $(NAME) for a reference, and $$ for one dollar. */}}
    value: {{ include "demaq.text" $value | replace "$" "$$" | quote }}
  {{- end }}
  {{- $proxy := $gateway.proxy | default dict }}
  {{- range $name, $value := dict "HTTP_PROXY" $proxy.http "HTTPS_PROXY" $proxy.https "NO_PROXY" $proxy.noProxy }}
  {{- with $value }}
  - name: {{ $name }}
    value: {{ replace "$" "$$" . | quote }}
  {{- end }}
  {{- end }}
{{- with list .Values.variablesSecret $gateway.variablesSecret | compact }}
envFrom:
  {{- range . }}
  - prefix: DEMAQ_VAR_
    secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}

{{/* A process that stalls ends by itself, so to be live is to answer. A worker is ready when it has restored,
and a gateway when its replica has loaded. */}}
{{- define "demaq.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "demaq.mounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: kafka, mountPath: /etc/demaq/kafka, readOnly: true}
{{- if not .Values.plan.imagePath }}
- {name: plan, mountPath: /plan, readOnly: true}
{{- end }}
{{- range $number, $secret := .Values.kafka.mountSecrets }}
- {name: secret-{{ $number }}, mountPath: /etc/demaq/secrets/{{ $secret }}, readOnly: true}
{{- end }}
{{- end }}

{{/* From (list $ CONFIGMAP), or (list $ CONFIGMAP SIZE) to limit the temporary volume. */}}
{{- define "demaq.volumes" -}}
{{- $values := (index . 0).Values -}}
- name: tmp
  {{- with slice . 2 | first }}
  emptyDir: {sizeLimit: {{ quote . }}}
  {{- else }}
  emptyDir: {}
  {{- end }}
- name: kafka
  {{- if $values.kafka.settingsSecret }}
  secret:
    secretName: {{ quote $values.kafka.settingsSecret }}
  {{- else }}
  configMap:
    name: {{ index . 1 }}
    items: [{key: client.properties, path: client.properties}]
  {{- end }}
{{- if not $values.plan.imagePath }}
- name: plan
  configMap:
    name: {{ index . 1 }}
    items:
      {{- range $values.plan.files }}
      - {key: {{ include "demaq.fileKey" . }}, path: {{ quote .path }}}
      {{- end }}
{{- end }}
{{- range $number, $secret := $values.kafka.mountSecrets }}
- name: secret-{{ $number }}
  secret:
    secretName: {{ quote $secret }}
{{- end }}
{{- end }}

{{/* The content of the ConfigMap that those volumes read. */}}
{{- define "demaq.config" -}}
immutable: true
data:
  client.properties: |
    {{- range $name, $value := .Values.kafka.settings }}
    {{ $name }}={{ include "demaq.text" $value }}
    {{- end }}
binaryData:
  {{- range .Values.plan.files }}
  {{ include "demaq.fileKey" . }}: {{ .base64 | default (.text | default "" | b64enc) | quote }}
  {{- end }}
{{- end }}
