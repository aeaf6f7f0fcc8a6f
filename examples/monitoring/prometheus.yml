# Scrapes a kelson cluster's machines, from a Prometheus that runs in it with the service account of
# rbac.yaml. The control plane is not pods, so every job finds its targets among the Nodes.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: apiserver
    scheme: https
    # Every component's certificate is from the cluster's CA, and names its machine's address.
    tls_config: &tls
      ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    authorization: &token
      credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_node_labelpresent_node_role_kubernetes_io_control_plane
          - __meta_kubernetes_node_labelpresent_node_role_kubernetes_io_api_server
        regex: .*true.*
      - source_labels: [__meta_kubernetes_node_address_InternalIP]
        target_label: __address__
        replacement: $1:443

  - job_name: kube-controller-manager
    scheme: https
    tls_config: *tls
    authorization: *token
    kubernetes_sd_configs: &control-plane
      - role: node
        selectors:
          - role: node
            label: node-role.kubernetes.io/control-plane
    relabel_configs:
      - source_labels: [__meta_kubernetes_node_address_InternalIP]
        target_label: __address__
        replacement: $1:10257

  - job_name: kube-scheduler
    scheme: https
    tls_config: *tls
    authorization: *token
    kubernetes_sd_configs: *control-plane
    relabel_configs:
      - source_labels: [__meta_kubernetes_node_address_InternalIP]
        target_label: __address__
        replacement: $1:10259

  - job_name: kubelet
    scheme: https
    tls_config: *tls
    authorization: *token
    kubernetes_sd_configs:
      - role: node

  - job_name: kelson-agent
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      - source_labels: [__meta_kubernetes_node_address_InternalIP]
        target_label: __address__
        replacement: $1:3985
