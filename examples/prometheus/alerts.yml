# Alert rules for Prometheus, which is to scrape the manager's /metrics under the job name "heddle".
groups:
  - name: heddle
    rules:
      - alert: HeddleManagerDown
        expr: up{job="heddle"} == 0
        for: 2m
        annotations:
          summary: The manager at {{ $labels.instance }} does not answer.
      - alert: HeddleNodesOutOfService
        expr: heddle_nodes{state=~"UNHEALTHY|LOST"} > 0
        for: 10m
        annotations:
          summary: "{{ $value }} nodes are {{ $labels.state }}; see `heddle nodes`."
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
