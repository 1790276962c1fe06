# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a quick failover is quiet, and an outage is not
    interval: 1m
    input_series:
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
