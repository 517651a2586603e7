# For a scrape job called demaq. The chart replaces that selector with its own.
groups:
  - name: demaq
    rules:
      - alert: DemaqProcessDown
        expr: up{job="demaq"} == 0 or absent(up{job="demaq"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A Demaq process does not answer, or none is found.
      - alert: DemaqKafkaUnreachable
        expr: demaq_kafka_up{job="demaq"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A worker of {{ $labels.application }} gets no answer from Kafka.
      - alert: DemaqErrors
        expr: sum by (application, queue, rule) (increase(demaq_errors_total{job="demaq"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages in {{ $labels.queue }} of {{ $labels.application }} have failed; see `demaq status`.
      - alert: DemaqInputLost
        # A process finds a loss as it starts, so the first sample of the counter may be above zero.
        expr: >-
          sum by (application, queue) (
          increase(demaq_input_losses_total{job="demaq"}[1h]) > 0
          or demaq_input_losses_total{job="demaq"} > 0 unless demaq_input_losses_total{job="demaq"} offset 1h
          )
        labels: {severity: critical}
        annotations:
          summary: The topic of {{ $labels.queue }} of {{ $labels.application }} has lost records; see `demaq status`.
      - alert: DemaqLagGrowing
        expr: >-
          max by (application, task) (demaq_lag_records{job="demaq"}) > 1000
          and max by (application, task) (deriv(demaq_lag_records{job="demaq"}[10m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} of {{ $labels.application }} is behind and not catching up.
      - alert: DemaqSlow
        expr: >-
          histogram_quantile(0.99, sum by (application, queue, le) (rate(demaq_latency_seconds_bucket{job="demaq"}[5m])))
          > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Messages take over 5 s to reach {{ $labels.queue }} of {{ $labels.application }}.
      - alert: DemaqAborting
        expr: sum by (application, task) (increase(demaq_aborts_total{job="demaq"}[10m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} of {{ $labels.application }} keeps starting over; see its worker's log.
      - alert: DemaqRestoreStuck
        expr: demaq_restoring{job="demaq"} == 1 and rate(demaq_restored_records_total{job="demaq"}[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Task {{ $labels.task }} of {{ $labels.application }} is restoring and reads nothing.
      - alert: DemaqTaskHalted
        expr: demaq_halted{job="demaq"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Task {{ $labels.task }} of {{ $labels.application }} has halted; upgrade its worker.
      - alert: DemaqTimersLate
        expr: demaq_timer_overdue_seconds{job="demaq"} > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Timers or schedules of task {{ $labels.task }} of {{ $labels.application }} fire over a minute late.
      - alert: DemaqPartnerFailing
        expr: >-
          sum by (application, queue) (rate(demaq_deliveries_total{job="demaq", outcome="retried"}[5m])) > 0
          unless sum by (application, queue) (rate(demaq_deliveries_total{job="demaq", outcome="delivered"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The partner of {{ $labels.queue }} of {{ $labels.application }} takes no messages.
      - alert: DemaqOverloaded
        expr: sum by (application) (rate(demaq_received_total{job="demaq", outcome="overloaded"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gateway of {{ $labels.application }} turns callers away.
      - alert: DemaqViewFailed
        expr: max by (application, table) (demaq_table_failed{job="demaq"}) == 1
        labels: {severity: critical}
        annotations:
          summary: The view {{ $labels.table }} of {{ $labels.application }} has failed; see `demaq status`.
      - alert: DemaqFillSlow
        expr: max by (application, table) (demaq_table_filling{job="demaq"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The table {{ $labels.table }} of {{ $labels.application }} is still being filled, and cannot be read.
      - alert: DemaqReplicaLagging
        expr: >-
          demaq_replica_lag_records{job="demaq"} > 1000 and deriv(demaq_replica_lag_records{job="demaq"}[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The replica in a gateway of {{ $labels.application }} is behind and not catching up.
