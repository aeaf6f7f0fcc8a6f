# For `promtool test rules`. Its clock starts at the Unix epoch.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="apiserver", instance="a"}', values: 1+0x120}
      - {series: 'up{job="kelson-agent", instance="a"}', values: 1+0x120}
      - {series: 'apiserver_request_total{code="200"}', values: 0+100x120}
      - {series: 'apiserver_request_total{code="500"}', values: 0+1x120}
      - {series: 'kelson_etcd_healthy{etcd="main", instance="a"}', values: 1+0x120}
      - {series: 'kelson_etcd_leader{etcd="main", instance="a"}', values: 1+0x120}
      - {series: 'kelson_etcd_voters{etcd="main", instance="a"}', values: 1+0x120}
      - {series: 'kelson_etcd_alarms{etcd="main", instance="a"}', values: 0+0x120}
      - {series: 'kelson_etcd_duties_failing{etcd="main", instance="a"}', values: 0+0x120}
      - {series: 'kelson_etcd_database_bytes{etcd="main", instance="a"}', values: 3000000000+0x120}
      - {series: 'kelson_etcd_last_backup_timestamp_seconds{etcd="main", instance="a"}', values: 0+60x120}
      - {series: 'kelson_certificate_expiry_timestamp_seconds{certificate="node"}', values: 2000000+0x120}
      - {series: 'kelson_certificate_expiry_timestamp_seconds{certificate="ca"}', values: 9000000+0x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="apiserver", instance="a"}', values: 0+0x120}
      - {series: 'up{job="kelson-agent", instance="b"}', values: 0+0x120}
      - {series: 'apiserver_request_total{code="200"}', values: 0+100x120}
      - {series: 'apiserver_request_total{code="500"}', values: 0+10x120}
      - {series: 'kelson_etcd_healthy{etcd="main", instance="a"}', values: 0+0x120}
      - {series: 'kelson_etcd_leader{etcd="main", instance="a"}', values: 0+0x120}
      - {series: 'kelson_etcd_alarms{etcd="main", instance="a"}', values: 1+0x120}
      - {series: 'kelson_etcd_duties_failing{etcd="main", instance="a"}', values: 1+0x120}
      - {series: 'kelson_etcd_database_bytes{etcd="main", instance="a"}', values: 3600000000+0x120}
      - {series: 'kelson_etcd_last_backup_timestamp_seconds{etcd="main", instance="a"}', values: 0+0x120}
      # This one has never been backed up.
      - {series: 'kelson_etcd_healthy{etcd="events", instance="a"}', values: 1+0x120}
      - {series: 'kelson_etcd_voters{etcd="events", instance="a"}', values: 3+0x120}
      - {series: 'kelson_certificate_expiry_timestamp_seconds{certificate="node"}', values: 500000+0x120}
      - {series: 'kelson_certificate_expiry_timestamp_seconds{certificate="etcd-ca"}', values: 2000000+0x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="AgentDown"}', value: 1}
          - {labels: '{alertname="ApiServerErrors"}', value: 1}
          - {labels: '{alertname="AuthorityExpiring"}', value: 1}
          - {labels: '{alertname="CertificateNotRenewed"}', value: 1}
          - {labels: '{alertname="ControlPlaneComponentDown"}', value: 1}
          - {labels: '{alertname="EtcdAlarm"}', value: 1}
          - {labels: '{alertname="EtcdBackupOverdue"}', value: 2}
          - {labels: '{alertname="EtcdDutiesFailing"}', value: 1}
          - {labels: '{alertname="EtcdHasNoLeader"}', value: 1}
          - {labels: '{alertname="EtcdMemberMissing"}', value: 1}
          - {labels: '{alertname="EtcdMemberUnhealthy"}', value: 1}
          - {labels: '{alertname="EtcdNearQuota"}', value: 1}
