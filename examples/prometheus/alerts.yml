# Alert rules for the jobs in prometheus.yml.
groups:
  - name: heddle
    rules:
      - alert: HeddleNoActiveManager
        expr: absent(heddle_manager_active == 1)
        for: 2m
        annotations:
          summary: No manager runs the cluster.
      - alert: HeddleDaemonDown
        expr: up{job=~"heddle-.*"} == 0
        for: 5m
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer."
      - alert: HeddleNodesOutOfService
        expr: heddle_nodes{state=~"UNHEALTHY|LOST"} > 0
        for: 10m
        annotations:
          summary: "{{ $value }} nodes are {{ $labels.state }}; see `heddle nodes`."
      - alert: HeddleFoldersFullOrFailing
        expr: heddle_node_bad_folders > 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $value }} of its {{ $labels.kind }} folders."
      - alert: HeddleStoreIsSlow
        expr: histogram_quantile(0.9, rate(heddle_manager_latency_seconds_bucket{operation="commit"}[10m])) > 1
        for: 10m
        annotations:
          summary: The manager takes over a second to store a change, and submissions wait for that.
      - alert: HeddleWorkWaitsOnAnIdleCluster
        expr: |
          heddle_longest_wait_seconds > 900
          and on (instance, partition)
          (
            heddle_partition_memory_bytes{kind="available"}
            / ignoring (kind) heddle_partition_memory_bytes{kind="total"}
          ) > 0.5
        annotations:
          summary: Work in {{ $labels.queue }} waits ({{ $labels.reason }}) while half of the memory is free; see `heddle why`.
