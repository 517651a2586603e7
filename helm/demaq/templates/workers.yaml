{{- $names := list }}
{{- range $group := .Values.plan.groups }}
{{- $names = append $names $group.name }}
{{- $name := include "demaq.workerName" (list $ $group) }}
{{- $selector := include "demaq.workerSelector" (list $ $group) }}
{{- $home := eq $group.name $.Values.plan.home | ternary $.Values.workers.home dict }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{- include "demaq.labels" $ | nindent 4 }}
spec:
  serviceName: {{ include "demaq.name" (list $ "metrics") }}
  replicas: {{ dig $group.name $group.replicas $.Values.workers.replicas | int }}
  # After a migration the old pods refuse to start. In order, they would block their own replacement.
  podManagementPolicy: Parallel
  # A volume outlives its containers, since it records the message on which one died. Kafka can restore all else.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
      annotations: {{ toJson $.Values.pod.annotations }}
    spec:
      {{- include "demaq.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: {{ int $.Values.workers.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      containers:
        - name: worker
          command: [demaq, worker, {{ include "demaq.planPath" $ | quote }}]
          args: [--group, {{ quote $group.name }}, --data, /data/store, --host, 0.0.0.0, --metrics-port, "9464"]
          {{- include "demaq.container" $ | nindent 10 }}
          {{- include "demaq.probes" $ | nindent 10 }}
          ports:
            - {name: metrics, containerPort: 9464}
          resources: {{ mergeOverwrite (deepCopy $.Values.workers.resources) ($home.resources | default dict) | toJson }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "demaq.mounts" $ | nindent 12 }}
      volumes:
        {{- include "demaq.volumes" (list $ (include "demaq.configName" $)) | nindent 8 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.workers.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $home.storageSize | default $.Values.workers.storage.size | quote }}
{{- end }}
{{- range $name, $_ := .Values.workers.replicas }}
{{- if not (has $name $names) }}
{{- fail (printf "workers.replicas names the group %s, but the plan has only %s" $name (join ", " $names)) }}
{{- end }}
{{- end }}
