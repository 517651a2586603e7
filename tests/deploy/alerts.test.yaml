# For `promtool test rules`. Each case has one series that must fire its alert, and healthy ones that must not.
rule_files: [../../helm/demaq/files/alerts.yaml]
tests:
  - name: DemaqProcessDown
    interval: 1m
    input_series:
      - series: 'up{job="demaq", instance="a"}'
        values: 1 0x20
      - series: 'up{job="demaq", instance="b"}'
        values: 1x8 0 0 1x10
    alert_rule_test:
      - alertname: DemaqProcessDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: demaq, instance: a}
            exp_annotations:
              summary: A Demaq process does not answer, or none is found.
  - name: DemaqProcessDown, with no target
    interval: 1m
    input_series:
      - series: 'up{job="other", instance="a"}'
        values: 0x20
    alert_rule_test:
      - alertname: DemaqProcessDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: demaq}
            exp_annotations:
              summary: A Demaq process does not answer, or none is found.
  - name: DemaqKafkaUnreachable
    interval: 1m
    input_series:
      - series: 'demaq_kafka_up{application="shop", job="demaq", instance="a"}'
        values: 1 0x20
      - series: 'demaq_kafka_up{application="shop", job="demaq", instance="b"}'
        values: 1x20
    alert_rule_test:
      - alertname: DemaqKafkaUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, application: shop, job: demaq, instance: a}
            exp_annotations:
              summary: A worker of shop gets no answer from Kafka.
  - name: DemaqErrors
    interval: 1m
    input_series:
      - series: 'demaq_errors_total{application="shop", job="demaq", queue="orders", rule="sell"}'
        values: 0x15 1x10
      - series: 'demaq_errors_total{application="shop", job="demaq", queue="orders", rule="log"}'
        values: 0 1x25
    alert_rule_test:
      - alertname: DemaqErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, queue: orders, rule: sell}
            exp_annotations:
              summary: Messages in orders of shop have failed; see `demaq status`.
  - name: DemaqInputLost
    interval: 1m
    input_series:
      - series: 'demaq_input_losses_total{application="shop", job="demaq", queue="found-at-start"}'
        values: _x80 1x10
      - series: 'demaq_input_losses_total{application="shop", job="demaq", queue="found-later"}'
        values: 0x80 1x10
      - series: 'demaq_input_losses_total{application="shop", job="demaq", queue="long-ago"}'
        values: 0 1x90
      - series: 'demaq_input_losses_total{application="shop", job="demaq", queue="never"}'
        values: 0x90
    alert_rule_test:
      - alertname: DemaqInputLost
        eval_time: 85m
        exp_alerts:
          - exp_labels: {severity: critical, application: shop, queue: found-at-start}
            exp_annotations:
              summary: The topic of found-at-start of shop has lost records; see `demaq status`.
          - exp_labels: {severity: critical, application: shop, queue: found-later}
            exp_annotations:
              summary: The topic of found-later of shop has lost records; see `demaq status`.
  - name: DemaqLagGrowing
    interval: 1m
    input_series:
      - series: 'demaq_lag_records{application="shop", job="demaq", task="main.0"}'
        values: 2000+100x30
      - series: 'demaq_lag_records{application="shop", job="demaq", task="main.1"}'
        values: 90000-1000x30
      - series: 'demaq_lag_records{application="shop", job="demaq", task="main.2"}'
        values: 0+1x30
    alert_rule_test:
      - alertname: DemaqLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, task: main.0}
            exp_annotations:
              summary: Task main.0 of shop is behind and not catching up.
  - name: DemaqSlow
    interval: 1m
    input_series:
      - series: 'demaq_latency_seconds_bucket{application="shop", job="demaq", queue="replies", le="5.0"}'
        values: 0+90x30
      - series: 'demaq_latency_seconds_bucket{application="shop", job="demaq", queue="replies", le="10.0"}'
        values: 0+100x30
      - series: 'demaq_latency_seconds_bucket{application="shop", job="demaq", queue="replies", le="+Inf"}'
        values: 0+100x30
      - series: 'demaq_latency_seconds_bucket{application="shop", job="demaq", queue="notices", le="5.0"}'
        values: 0+100x30
      - series: 'demaq_latency_seconds_bucket{application="shop", job="demaq", queue="notices", le="10.0"}'
        values: 0+100x30
      - series: 'demaq_latency_seconds_bucket{application="shop", job="demaq", queue="notices", le="+Inf"}'
        values: 0+100x30
    alert_rule_test:
      - alertname: DemaqSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, queue: replies}
            exp_annotations:
              summary: Messages take over 5 s to reach replies of shop.
  - name: DemaqAborting
    interval: 1m
    input_series:
      - series: 'demaq_aborts_total{application="shop", job="demaq", task="main.0"}'
        values: 0+1x20
      - series: 'demaq_aborts_total{application="shop", job="demaq", task="main.1"}'
        values: 0x10 1x10
    alert_rule_test:
      - alertname: DemaqAborting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, task: main.0}
            exp_annotations:
              summary: Task main.0 of shop keeps starting over; see its worker's log.
  - name: DemaqRestoreStuck
    interval: 1m
    input_series:
      - series: 'demaq_restoring{application="shop", job="demaq", task="main.0"}'
        values: 1x20
      - series: 'demaq_restored_records_total{application="shop", job="demaq", task="main.0"}'
        values: 500x20
      - series: 'demaq_restoring{application="shop", job="demaq", task="main.1"}'
        values: 1x20
      - series: 'demaq_restored_records_total{application="shop", job="demaq", task="main.1"}'
        values: 0+500x20
    alert_rule_test:
      - alertname: DemaqRestoreStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, application: shop, job: demaq, task: main.0}
            exp_annotations:
              summary: Task main.0 of shop is restoring and reads nothing.
  - name: DemaqTaskHalted
    interval: 1m
    input_series:
      - series: 'demaq_halted{application="shop", job="demaq", task="main.0"}'
        values: 1x20
      - series: 'demaq_halted{application="shop", job="demaq", task="main.1"}'
        values: 0x7 1x12
    alert_rule_test:
      - alertname: DemaqTaskHalted
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, application: shop, job: demaq, task: main.0}
            exp_annotations:
              summary: Task main.0 of shop has halted; upgrade its worker.
  - name: DemaqTimersLate
    interval: 1m
    input_series:
      - series: 'demaq_timer_overdue_seconds{application="shop", job="demaq", task="main.0"}'
        values: 0+60x20
      - series: 'demaq_timer_overdue_seconds{application="shop", job="demaq", task="main.1"}'
        values: 1x20
    alert_rule_test:
      - alertname: DemaqTimersLate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, job: demaq, task: main.0}
            exp_annotations:
              summary: Timers or schedules of task main.0 of shop fire over a minute late.
  - name: DemaqPartnerFailing
    interval: 1m
    input_series:
      - series: 'demaq_deliveries_total{application="shop", job="demaq", queue="bank", outcome="retried"}'
        values: 0+5x30
      - series: 'demaq_deliveries_total{application="shop", job="demaq", queue="bank", outcome="delivered"}'
        values: 7x30
      - series: 'demaq_deliveries_total{application="shop", job="demaq", queue="mail", outcome="retried"}'
        values: 0+5x30
      - series: 'demaq_deliveries_total{application="shop", job="demaq", queue="mail", outcome="delivered"}'
        values: 0+5x30
    alert_rule_test:
      - alertname: DemaqPartnerFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, queue: bank}
            exp_annotations:
              summary: The partner of bank of shop takes no messages.
  - name: DemaqOverloaded
    interval: 1m
    input_series:
      - series: 'demaq_received_total{application="shop", job="demaq", queue="orders", outcome="overloaded"}'
        values: 0+5x20
      - series: 'demaq_received_total{application="other", job="demaq", queue="orders", outcome="accepted"}'
        values: 0+5x20
    alert_rule_test:
      - alertname: DemaqOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, application: shop}
            exp_annotations:
              summary: The gateway of shop turns callers away.
  - name: DemaqViewFailed
    interval: 1m
    input_series:
      - series: 'demaq_table_failed{application="shop", job="demaq", instance="a", table="Paths"}'
        values: 0x5 1x5
      - series: 'demaq_table_failed{application="shop", job="demaq", instance="a", table="Retried"}'
        values: 1x5 0x5
    alert_rule_test:
      - alertname: DemaqViewFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, application: shop, table: Paths}
            exp_annotations:
              summary: The view Paths of shop has failed; see `demaq status`.
  - name: DemaqFillSlow, also where the home task moves to another worker
    interval: 1m
    input_series:
      - series: 'demaq_table_filling{application="shop", job="demaq", instance="a", table="Open"}'
        values: 1x20 stale
      - series: 'demaq_table_filling{application="shop", job="demaq", instance="b", table="Open"}'
        values: _x20 1x20
      - series: 'demaq_table_filling{application="shop", job="demaq", instance="b", table="New"}'
        values: 0x20 1x20
    alert_rule_test:
      - alertname: DemaqFillSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, table: Open}
            exp_annotations:
              summary: The table Open of shop is still being filled, and cannot be read.
  - name: DemaqReplicaLagging
    interval: 1m
    input_series:
      - series: 'demaq_replica_lag_records{application="shop", job="demaq", instance="behind"}'
        values: 2000+100x30
      - series: 'demaq_replica_lag_records{application="shop", job="demaq", instance="loading"}'
        values: 900000-10000x30
      - series: 'demaq_replica_lag_records{application="shop", job="demaq", instance="current"}'
        values: 20x30
    alert_rule_test:
      - alertname: DemaqReplicaLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop, job: demaq, instance: behind}
            exp_annotations:
              summary: The replica in a gateway of shop is behind and not catching up.
