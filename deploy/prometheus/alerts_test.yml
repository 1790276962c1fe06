# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a quick failover is quiet, and an outage is not
    interval: 1m
    input_series:
      - {series: 'tidemark_node_info{job="t", instance="2"}', values: 1x8}
      - {series: 'tidemark_active_controller{job="t", instance="1"}', values: 1 1 0 0 0 0 0 0 0}
      - {series: 'tidemark_active_controller{job="t", instance="2"}', values: 0 0 0 1 1 1 0 0 0}
      - {series: 'tidemark_cluster_offline_partitions{job="t", instance="2"}', values: 0 0 4 0 0 0 4 4 4}
      - {series: 'tidemark_under_min_isr_partitions{job="t", instance="2"}', values: 0 0 0 0 0 0 2 2 2}
      - {series: 'tidemark_elections_total{job="t", instance="2", kind="clean"}', values: 0 0 0 4 4 4 4 4 4}
      - {series: 'tidemark_elections_total{job="t", instance="2", kind="unclean"}', values: 0 0 0 0 0 0 0 0 1}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 8m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidemarkNoController"}', value: 1}
          - {labels: '{alertname="TidemarkPartitionsOffline"}', value: 1}
          - {labels: '{alertname="TidemarkUnderMinISR"}', value: 1}
          - {labels: '{alertname="TidemarkUncleanElection"}', value: 1}

  - name: every node of one cluster goes down
    interval: 1m
    input_series:
      - {series: 'tidemark_node_info{job="t", instance="1"}', values: 1 1 stale}
      - {series: 'up{job="t", instance="1"}', values: 1 1 0x10}
      - {series: 'tidemark_node_info{job="healthy", instance="1"}', values: 1x12}
      - {series: 'up{job="healthy", instance="1"}', values: 1x12}
      - {series: 'up{job="no Tidemark", instance="1"}', values: 0x12}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidemarkClusterDown", job="t"}', value: 1}
          - {labels: '{alertname="TidemarkNodeDown", job="t"}', value: 1}

  - name: no node was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="t", instance="1"}', values: 0x5}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidemarkClusterDown"}', value: 1}

  - name: events come before the first scrape
    interval: 1m
    input_series:
      - {series: 'tidemark_node_info{job="t", instance="1"}', values: 1x70}
      - {series: 'process_start_time_seconds{job="t", instance="1"}', values: 0x70}
      - {series: 'tidemark_log_events_total{job="t", instance="1", kind="damage"}', values: 1x70}
      - {series: 'tidemark_log_events_total{job="t", instance="1", kind="possible-loss"}', values: 1x70}
      - {series: 'tidemark_elections_total{job="t", instance="1", kind="unclean"}', values: 1x70}
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidemarkDamageFound"}', value: 1}
          - {labels: '{alertname="TidemarkPossibleLoss"}', value: 1}
          - {labels: '{alertname="TidemarkUncleanElection"}', value: 1}
      - {eval_time: 65m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}

  - name: what lasts fires, and what passes does not
    interval: 1m
    input_series:
      - {series: 'tidemark_node_info{job="t", instance="1"}', values: 1x130}
      - {series: 'tidemark_certificate_expiry_timestamp_seconds{job="t", instance="1", store="keystore", subject="CN=k1"}', values: 262800x130}
      - {series: 'tidemark_certificate_expiry_timestamp_seconds{job="t", instance="1", store="truststore", subject="CN=ca"}', values: 9000000x130}
      - {series: 'tidemark_failed_logins_total{job="t", instance="1", kind="sasl"}', values: 0+60x130}
      - {series: 'tidemark_failed_logins_total{job="t", instance="1", kind="http"}', values: 0x115 500x15}
      - {series: 'tidemark_refusals_total{job="t", instance="1", resource="topic"}', values: 0+60x130}
      - {series: 'tidemark_request_errors_total{job="t", instance="1", api="Produce", error="MESSAGE_TOO_LARGE"}', values: 0+1x130}
      - {series: 'tidemark_request_errors_total{job="t", instance="1", api="JoinGroup", error="MEMBER_ID_REQUIRED"}', values: 0+9x130}
      - {series: 'tidemark_client_throttled_seconds_total{job="t", instance="1", user="ann", client_id="a"}', values: 0+50x130}
      - {series: 'tidemark_client_throttled_seconds_total{job="t", instance="1", user="bob", client_id="b"}', values: 0+5x130}
      - {series: 'tidemark_cleaner_backlog_bytes{job="t", instance="1"}', values: 2e9x130}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidemarkCertificateExpiring"}', value: 1}
      - eval_time: 125m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidemarkCertificateExpiring"}', value: 1}
          - {labels: '{alertname="TidemarkCertificateAboutToExpire"}', value: 1}
          - {labels: '{alertname="TidemarkLoginsFailing"}', value: 1}
          - {labels: '{alertname="TidemarkRequestsRefused"}', value: 1}
          - {labels: '{alertname="TidemarkRequestsFailing"}', value: 1}
          - {labels: '{alertname="TidemarkClientThrottled"}', value: 1}
          - {labels: '{alertname="TidemarkCleanerBehind"}', value: 1}

  - name: one failed request to the bucket is quiet, and an outage is not
    interval: 1m
    input_series:
      - {series: 'tidemark_node_info{job="t", instance="1"}', values: 1x30}
      - {series: 'tidemark_bucket_failing{job="t", instance="1"}', values: 0 1 0x7 1x20}
      - {series: 'tidemark_bucket_trailing_seconds{job="t", instance="1"}', values: 200x9 260+60x20}
      - {series: 'tidemark_bucket_upload_interval_seconds{job="t", instance="1"}', values: 300x30}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 25m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidemarkBucketFailing"}', value: 1}
          - {labels: '{alertname="TidemarkBackupBehind"}', value: 1}
