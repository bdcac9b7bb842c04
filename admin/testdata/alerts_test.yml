# Run by TestAlerts, through promtool test rules.
rule_files: [../alerts.yml]
tests:
  - name: a healthy fleet, with a short disagreement and a key that is published a little late
    interval: 1m
    input_series:
      - {series: 'sluice_source_refusing{job="j",instance="a",source="s"}', values: 0x20}
      - {series: 'sluice_source_up{job="j",instance="a",source="s"}', values: 1x20}
      - {series: 'sluice_source_missing{job="j",instance="a",source="s"}', values: 1x3 0x16}
      - {series: 'sluice_source_rules{job="j",instance="a",source="s"}', values: 0x20}
      - {series: 'sluice_source_info{job="j",instance="a",source="s",digest="2"}', values: 1x20}
      - {series: 'sluice_source_info{job="j",instance="b",source="s",digest="1"}', values: 1x17 stale}
      - {series: 'sluice_source_info{job="j",instance="b",source="s",digest="2"}', values: _x18 1x2}
      - {series: 'sluice_cluster_up{job="j",instance="a"}', values: 1x20}
      - {series: 'sluice_cluster_outages_total{job="j",instance="a"}', values: 0x15 1x4}
      - {series: 'sluice_cluster_fallbacks_total{job="j",instance="a"}', values: 0x5 90x14}
      - {series: 'sluice_cluster_restored_counters_total{job="j",instance="a"}', values: 3x20}
      - {series: 'sluice_rules_unshared{job="j",instance="a"}', values: 0x20}
      - {series: 'sluice_breaker_state{job="j",instance="a",resource="r"}', values: 0x20}
      - {series: 'sluice_passed_total{job="j",instance="a",resource="r"}', values: 0+6000x20}
      - {series: 'sluice_blocked_total{job="j",instance="a",resource="r",kind="flow"}', values: 0+600x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: everything wrong at once
    interval: 1m
    input_series:
      - {series: 'sluice_source_refusing{job="j",instance="a",source="s"}', values: 1x20}
      - {series: 'sluice_source_up{job="j",instance="b",source="s"}', values: 0x20}
      - {series: 'sluice_source_missing{job="j",instance="a",source="t"}', values: 1x20}
      - {series: 'sluice_source_rules{job="j",instance="a",source="t"}', values: 3x20}
      - {series: 'sluice_source_missing{job="j",instance="b",source="t"}', values: 1x20}
      - {series: 'sluice_source_rules{job="j",instance="b",source="t"}', values: 0x20}
      - {series: 'sluice_source_missing{job="j",instance="c",source="t"}', values: 1x20}
      - {series: 'sluice_source_rules{job="j",instance="c",source="t"}', values: 1x20}
      - {series: 'sluice_source_on_baseline{job="j",instance="c",source="t"}', values: 1x20}
      - {series: 'sluice_source_copy_failing{job="j",instance="a",source="s"}', values: 1x20}
      - {series: 'sluice_source_info{job="j",instance="a",source="s",digest="2"}', values: 1x20}
      - {series: 'sluice_source_info{job="j",instance="b",source="s",digest="1"}', values: 1x20}
      - {series: 'sluice_cluster_up{job="j",instance="a"}', values: 0x20}
      - {series: 'sluice_cluster_up{job="j",instance="b"}', values: 1x20}
      - {series: 'sluice_cluster_outages_total{job="j",instance="b"}', values: 0+1x20}
      - {series: 'sluice_cluster_fallbacks_total{job="j",instance="b"}', values: 0+90x20}
      - {series: 'sluice_cluster_restored_counters_total{job="j",instance="b"}', values: 0x15 3x4}
      - {series: 'sluice_rules_unshared{job="j",instance="a"}', values: 1x20}
      - {series: 'sluice_breaker_state{job="j",instance="a",resource="r"}', values: 2x18 1 2}
      - {series: 'sluice_passed_total{job="j",instance="a",resource="r"}', values: 0+6000x20}
      - {series: 'sluice_blocked_total{job="j",instance="a",resource="r",kind="flow"}', values: 0+700x20}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples: [{labels: "{}", value: 13}]
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", source="t"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SluiceSourceLost", instance="a"}', value: 1}
          - {labels: '{alertname="SluiceSourceMissing", instance="b"}', value: 1}
          - {labels: '{alertname="SluiceSourceMissing", instance="c"}', value: 1}
