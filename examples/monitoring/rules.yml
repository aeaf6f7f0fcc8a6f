# Alerts for the jobs of prometheus.yml. The thresholds suit kelson's defaults: a backup every 15
# minutes, a quota of 4 GiB for etcd, and certificates that last at least 30 days.
groups:
  - name: kelson
    rules:
      - alert: ControlPlaneComponentDown
        expr: up{job=~"apiserver|kube-controller-manager|kube-scheduler"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} does not answer. Run `kelson logs`."
      - alert: ApiServerErrors
        expr: sum(rate(apiserver_request_total{code=~"5.."}[5m])) / sum(rate(apiserver_request_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API fails more than one request in twenty. Run `kelson logs`.
      - alert: AgentDown
        expr: up{job="kelson-agent"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer, so nothing renews its certificates."
      - alert: EtcdHasNoLeader
        expr: sum by (etcd) (kelson_etcd_leader) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "etcd {{ $labels.etcd }} has no leader. Run `kelson etcd status`."
      - alert: EtcdMemberUnhealthy
        expr: kelson_etcd_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "etcd {{ $labels.etcd }} has no vote on {{ $labels.instance }}. Run `kelson etcd status`."
      - alert: EtcdMemberMissing
        expr: count by (etcd) (kelson_etcd_healthy) < max by (etcd) (kelson_etcd_voters)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "etcd {{ $labels.etcd }} has a member without a machine. Run `kelson diagnose`."
      - alert: EtcdAlarm
        expr: max by (etcd) (kelson_etcd_alarms) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "etcd {{ $labels.etcd }} has an alarm, and may refuse writes. Run `kelson etcd status`."
      - alert: EtcdNearQuota
        expr: max by (etcd) (kelson_etcd_database_bytes) > 0.8 * 4 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "etcd {{ $labels.etcd }} has used four fifths of its quota."
      - alert: EtcdDutiesFailing
        expr: max by (etcd) (kelson_etcd_duties_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "etcd {{ $labels.etcd }} cannot be backed up or defragmented. Run `kelson etcd status`."
      - alert: EtcdBackupOverdue
        expr: >-
          count by (etcd) (kelson_etcd_healthy)
          unless time() - max by (etcd) (kelson_etcd_last_backup_timestamp_seconds) < 3600
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "etcd {{ $labels.etcd }} has no backup from the last hour. Run `kelson etcd status`."
      - alert: CertificateNotRenewed
        expr: kelson_certificate_expiry_timestamp_seconds{certificate!~"(.*-)?ca"} - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.certificate }} on {{ $labels.instance }} expires within a week."
      - alert: AuthorityExpiring
        expr: min by (certificate) (kelson_certificate_expiry_timestamp_seconds{certificate=~"(.*-)?ca"}) - time() < 30 * 86400
        labels: {severity: critical}
        annotations:
          summary: "The authority {{ $labels.certificate }} expires within 30 days. Run `kelson rotate ca`."
