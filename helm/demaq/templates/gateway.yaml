{{- if .Values.gateway.enabled }}
{{- $tables := .Values.plan.services | empty | ternary dict .Values.gateway.tables }}
{{- $tls := .Values.gateway.tls }}
{{- if and $tls.clientCaSecret (not $tls.secret) }}
{{- fail "gateway.tls.clientCaSecret needs gateway.tls.secret" }}
{{- end }}
{{- /* Every pod mounts those of kafka.mountSecrets already. */}}
{{- $secrets := list }}
{{- range concat .Values.gateway.mountSecrets (list $tls.secret $tls.clientCaSecret) | compact | uniq }}
{{- if not (has . $.Values.kafka.mountSecrets) }}
{{- $secrets = append $secrets . }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "demaq.name" (list . "gateway") }}
  labels:
    {{- include "demaq.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.gateway.replicas }}
  {{- with $tables.loadSeconds }}
  progressDeadlineSeconds: {{ int . }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "demaq.gatewaySelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "demaq.gatewaySelector" . | nindent 8 }}
      annotations: {{ toJson .Values.pod.annotations }}
    spec:
      {{- include "demaq.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: gateway
          command: [demaq, gateway, {{ include "demaq.planPath" . | quote }}]
          args: [
            --host, 0.0.0.0, --port, "8080", --metrics-port, "9464",
            {{- with $tls.secret }}
            --tls-cert, {{ printf "/etc/demaq/secrets/%s/tls.crt" . | quote }},
            --tls-key, {{ printf "/etc/demaq/secrets/%s/tls.key" . | quote }},
            {{- end }}
            {{- with $tls.clientCaSecret }}
            --tls-client-ca, {{ printf "/etc/demaq/secrets/%s/ca.crt" . | quote }},
            {{- end }}
            ]
          {{- include "demaq.container" (dict "Values" .Values "Chart" .Chart "gateway" .Values.gateway) | nindent 10 }}
          {{- include "demaq.probes" . | nindent 10 }}
          lifecycle:
            # Requests keep coming until every node has heard that the pod is going.
            preStop: {exec: {command: [sleep, "5"]}}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
            {{- range .Values.gateway.service.extraPorts }}
            - {name: {{ quote .name }}, containerPort: {{ int .containerPort }}}
            {{- end }}
          resources: {{ toJson .Values.gateway.resources }}
          volumeMounts:
            {{- include "demaq.mounts" . | nindent 12 }}
            {{- range $number, $secret := $secrets }}
            - {name: gateway-secret-{{ $number }}, mountPath: {{ printf "/etc/demaq/secrets/%s" $secret | quote }}, readOnly: true}
            {{- end }}
            {{- range .Values.gateway.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "demaq.volumes" (list . (include "demaq.configName" .) $tables.sizeLimit) | nindent 8 }}
        {{- range $number, $secret := $secrets }}
        - {name: gateway-secret-{{ $number }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- range .Values.gateway.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
