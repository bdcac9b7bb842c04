# Prometheus alert rules for Sluice. Add this file to rule_files.
groups:
  - name: sluice
    rules:
      - alert: SluicePublicationRefused
        expr: sluice_source_refusing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses the document in {{ $labels.source }}"
          description: The earlier rules stay in force. The instance's /status gives the line and the error.

      - alert: SluiceSourceDown
        expr: sluice_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $labels.source }}"
          description: Its rules stay in force, but new ones cannot arrive.

      - alert: SluiceSourceLost
        expr: sluice_source_missing == 1 and sluice_source_rules > 0 unless sluice_source_on_baseline == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} is gone, and {{ $labels.instance }} still runs its rules"
          description: Publish the document again, or a new instance will start without these rules.

      - alert: SluiceSourceMissing
        expr: sluice_source_missing == 1 and (sluice_source_rules == 0 or sluice_source_on_baseline == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} does not exist, so {{ $labels.instance }} has no rules from it"
          description: Only baseline rules apply, if there are any. Check the name, or publish the document. To have no rules on purpose, publish [].

      - alert: SluiceCopyNotKept
        expr: sluice_source_copy_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its last good copy of {{ $labels.source }}"
          description: A restart during an outage would run older rules, or none. The instance's /status says why.

      - alert: SluiceFleetDisagrees
        expr: count by (job, source) (count by (job, source, digest) (sluice_source_info)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Instances of {{ $labels.job }} run different documents from {{ $labels.source }}"
          description: Run sluice status on them to see who is behind.

      - alert: SluiceClusterDown
        expr: sluice_cluster_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis"
          description: Each cluster rule is enforced as this instance's share, or not at all if the rule says so.

      - alert: SluiceClusterFlapping
        expr: increase(sluice_cluster_outages_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing Redis"
          description: Each outage is too short for SluiceClusterDown. Redis may be slower than the timeout, or the network unsteady.

      - alert: SluiceClusterFallingBack
        expr: rate(sluice_cluster_fallbacks_total[5m]) > 0 and sluice_cluster_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} decides cluster rules without Redis, although it is connected"
          description: Those calls are limited by this instance's share. Redis may be answering too slowly for their number.

      - alert: SluiceClusterCountersLost
        expr: increase(sluice_cluster_restored_counters_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis lost counters, and {{ $labels.instance }} put back what it knew of them"
          description: Redis restarted, failed over or evicted keys. The fleet may have admitted more than a limit meanwhile.

      - alert: SluiceClusterRuleUnshared
        expr: sluice_rules_unshared > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} enforces cluster rules alone"
          description: The fleet can admit the limit once for each instance. The instance's /status says why.

      - alert: SluiceBreakerOpen
        expr: sluice_breaker_state > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The circuit breaker on {{ $labels.resource | printf \"%q\" }} stays open on {{ $labels.instance }}"
          description: Calls are refused, and its probes keep failing or none has come.

      - alert: SluiceManyBlocked
        expr: |
          sum by (job, resource) (rate(sluice_blocked_total[5m])) > 1
          and
          sum by (job, resource) (rate(sluice_blocked_total[5m]))
            > sum by (job, resource) (rate(sluice_passed_total[5m])) / 9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} refuses over a tenth of the calls to {{ $labels.resource | printf \"%q\" }}"
          description: Either the traffic is unwanted, or the limit is too low.
