# Alert rules for Prometheus. They take each job to be one cluster, all of whose
# nodes are scraped. `tidemark doctor` explains most of them further.
#
# increase() misses what a node counts before its first scrape, such as damage found
# at start-up. So the rules on rare events also look at the counters of young processes.
groups:
  - name: tidemark
    rules:
      # With every node down there are no series, and so no other rule can fire.
      - alert: TidemarkClusterDown
        expr: |
          max by (job) (max_over_time(tidemark_node_info[1d])) unless on (job) tidemark_node_info
          or absent_over_time(tidemark_node_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node can be scraped.
      - alert: TidemarkPartitionsOffline
        expr: max by (job) (tidemark_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Partitions have no leader, and can be neither written nor read.
      - alert: TidemarkUnderMinISR
        expr: sum by (job) (tidemark_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Partitions have too few copies in sync, and refuse writes with acks=all.
      - alert: TidemarkNoController
        expr: sum by (job) (tidemark_active_controller) != 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: There is not exactly one active controller, so nothing can fail over.
      - alert: TidemarkPossibleLoss
        expr: |
          increase(tidemark_log_events_total{kind="possible-loss"}[15m]) > 0
          or tidemark_log_events_total{kind="possible-loss"} > 0 and on (job, instance) time() - process_start_time_seconds < 900
        labels: {severity: critical}
        annotations:
          summary: Acknowledged records may have been lost. The log of the node gives their offsets.
      - alert: TidemarkUncleanElection
        expr: |
          increase(tidemark_elections_total{kind="unclean"}[15m]) > 0
          or tidemark_elections_total{kind="unclean"} > 0 and on (job, instance) time() - process_start_time_seconds < 900
        labels: {severity: critical}
        annotations:
          summary: A replica that was not in sync was made leader.
      - alert: TidemarkDiskFailed
        expr: tidemark_disk_offline > 0
        labels: {severity: critical}
        annotations:
          summary: A log directory has failed.
      - alert: TidemarkUnderReplicated
        expr: sum by (job) (tidemark_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Partitions have a copy that stays out of sync.
      - alert: TidemarkBrokerDown
        expr: max by (job) (tidemark_cluster_brokers{state="fenced"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A broker is down.
      - alert: TidemarkNodeDown
        expr: up == 0 and on (job) max_over_time(tidemark_node_info[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node cannot be scraped. It may be one that is only a controller.
      - alert: TidemarkISRFlapping
        expr: sum by (job) (changes(tidemark_isr_changes_total{change="shrink"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Replicas keep falling out of sync. Look for a slow disk or link.
      - alert: TidemarkDamageFound
        expr: |
          increase(tidemark_log_events_total{kind="damage"}[1h]) > 0
          or tidemark_log_events_total{kind="damage"} > 0 and on (job, instance) time() - process_start_time_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: A log was found damaged. It is repaired from other copies, but check the disk.
      - alert: TidemarkDiskFilling
        expr: tidemark_disk_free_bytes / tidemark_disk_size_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A disk is more than 85% full.
      - alert: TidemarkSlowDisk
        expr: histogram_quantile(0.99, rate(tidemark_fsync_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One fsync in a hundred takes over a second.
      - alert: TidemarkBucketFailing
        expr: tidemark_bucket_failing == 1 or tidemark_bucket_delay_seconds >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bucket fails or is slow. Uploads wait, and reads of old records may fail.
      - alert: TidemarkBackupBehind
        expr: tidemark_bucket_trailing_seconds > tidemark_bucket_upload_interval_seconds + 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The bucket trails by more than the upload interval, so a restore would lose more than that.
      - alert: TidemarkConsumerBehind
        expr: tidemark_consumer_lag_seconds > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A group has left records unread for over ten minutes.
      - alert: TidemarkCertificateExpiring
        expr: min by (job, store, subject) (tidemark_certificate_expiry_timestamp_seconds) - time() < 21 * 86400
        labels: {severity: warning}
        annotations:
          summary: A certificate expires within three weeks. Replace it, or take it out of the trust store if nothing uses it.
      - alert: TidemarkCertificateAboutToExpire
        expr: min by (job, subject) (tidemark_certificate_expiry_timestamp_seconds{store="keystore"}) - time() < 3 * 86400
        labels: {severity: critical}
        annotations:
          summary: The certificate of a node expires within three days, and then nobody can connect to it.
      - alert: TidemarkLoginsFailing
        expr: sum by (job, kind) (rate(tidemark_failed_logins_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Logins keep failing. `tidemark audit --refused` says from where.
      - alert: TidemarkRequestsRefused
        expr: sum by (job, resource) (rate(tidemark_refusals_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The ACLs keep refusing requests. `tidemark audit --refused` says whose.
      - alert: TidemarkRequestsFailing
        expr: |
          sum by (job, api, error) (rate(tidemark_request_errors_total{
            error=~"UNKNOWN_SERVER_ERROR|KAFKA_STORAGE_ERROR|CORRUPT_MESSAGE|MESSAGE_TOO_LARGE|INVALID_RECORD"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Requests keep failing with an error that a retry does not cure.
      - alert: TidemarkClientThrottled
        expr: sum by (job, user, client_id) (rate(tidemark_client_throttled_seconds_total[5m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A client has spent most of half an hour waiting for its quota.
      - alert: TidemarkCleanerBehind
        expr: tidemark_cleaner_backlog_bytes > 1e9
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Over a gigabyte has been due for compaction for two hours.
