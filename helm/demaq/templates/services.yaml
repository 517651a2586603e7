# Names the workers' pods, and lets Prometheus find every process, also while it restores.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "demaq.name" (list . "metrics") }}
  labels:
    {{- include "demaq.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "demaq.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
{{- if .Values.gateway.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "demaq.name" (list . "gateway") }}
  labels:
    {{- include "demaq.labels" . | nindent 4 }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "demaq.gatewaySelector" . | nindent 4 }}
  ports:
    {{- if .Values.gateway.tls.secret }}
    - {name: https, port: {{ int .Values.gateway.tls.port }}, targetPort: http, appProtocol: https}
    {{- else }}
    - {name: http, port: {{ int .Values.gateway.service.port }}, targetPort: http}
    {{- end }}
    {{- range .Values.gateway.service.extraPorts }}
    - {name: {{ quote .name }}, port: {{ int .port }}, targetPort: {{ quote .name }}}
    {{- end }}
{{- end }}
