---
# For `promtool test rules`, beside the rendered rules. Each value is one minute.
rule_files: [rules.yml]
tests:
  - name: A wait alerts once it is longer than binder_long_wait_seconds
    interval: 1m
    input_series:
      - {series: 'gpuhold_longest_wait_seconds{class="h100"}', values: 0+60x20}
      - {series: 'gpuhold_longest_wait_seconds{class="t4"}', values: 600x20}
    alert_rule_test:
      - {alertname: GPUHoldLongWait, eval_time: 11m}
      - alertname: GPUHoldLongWait
        eval_time: 12m
        exp_alerts:
          - exp_labels: {class: h100, severity: warning}
            exp_annotations:
              summary: A claim or reservation of class h100 has waited for 12m 0s.
              description: kubectl gpu claims -A and reservations -A list those that wait, and explain gives the reason and the fix.

  - name: A loss alerts after a minute, and until it is repaired
    interval: 1m
    input_series:
      - {series: 'gpuhold_class_lost_capacity{class="h100"}', values: 0 1 1 0}
      - {series: 'cozystack_gpu_class_lost_units{class="h100"}', values: 0 8 8 0}
      - {series: 'gpuhold_class_lost_capacity{class="t4"}', values: 0x3}
      - {series: 'cozystack_gpu_class_lost_units{class="t4"}', values: 0x3}
    alert_rule_test:
      - {alertname: GPUHoldLostCapacity, eval_time: 1m}
      - {alertname: GPUHoldClaimsLost, eval_time: 1m}
      - alertname: GPUHoldLostCapacity
        eval_time: 2m
        exp_alerts:
          - exp_labels: {class: h100, severity: warning}
            exp_annotations:
              summary: A node serves fewer GPUs of class h100 than were held on it.
              description: Repair the node whose GPUNode has LostCapacity, or delete that GPUNode to accept the loss.
      - alertname: GPUHoldClaimsLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {class: h100, severity: critical}
            exp_annotations:
              summary: Tenants have lost 8 held GPUs of class h100.
              description: Their claims are bound again as soon as a node has room.
      - {alertname: GPUHoldLostCapacity, eval_time: 3m}
      - {alertname: GPUHoldClaimsLost, eval_time: 3m}

  - name: A missing card alerts, and a restart of a device plugin does not
    interval: 1m
    input_series:
      - {series: 'gpuhold_missing_units{class="h100"}', values: 2x9}
      - {series: 'gpuhold_missing_units{class="t4"}', values: 0 0 4 4 4 4 0 0}
    alert_rule_test:
      - {alertname: GPUHoldMissingUnits, eval_time: 4m}
      - alertname: GPUHoldMissingUnits
        eval_time: 5m
        exp_alerts:
          - exp_labels: {class: h100, severity: warning}
            exp_annotations:
              summary: Nodes are short of 2 GPUs of class h100, held or not.
              description: kubectl gpu doctor names the nodes and the fix, and kubectl gpu nodes NAME the cards.

  - name: Agents that catch up raise nothing, and those that stay silent do, also under a new leader
    interval: 1m
    input_series:
      - {series: 'gpuhold_silent_agents{pod="a"}', values: 500 500 0 2 2 2 stale}
      - {series: 'gpuhold_silent_agents{pod="b"}', values: _x6 2x3}
    alert_rule_test:
      - {alertname: GPUHoldSilentAgents, eval_time: 1m}
      - {alertname: GPUHoldSilentAgents, eval_time: 7m}
      - alertname: GPUHoldSilentAgents
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The agents of 2 Ready nodes have stopped reporting, so a lost card would go unnoticed.
              description: kubectl gpu doctor names the nodes and the logs to read.

  - name: A booking at risk alerts at once
    interval: 1m
    input_series:
      - {series: 'gpuhold_bookings_at_risk{namespace="ml",class="h100"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: GPUHoldBookingAtRisk, eval_time: 0m}
      - alertname: GPUHoldBookingAtRisk
        eval_time: 1m
        exp_alerts:
          - exp_labels: {namespace: ml, class: h100, severity: critical}
            exp_annotations:
              summary: A booking of class h100 in namespace ml has lost a node and found no other.
              description: Repair the node or add capacity before its start. kubectl gpu reservations -n ml shows it.
      - {alertname: GPUHoldBookingAtRisk, eval_time: 2m}

  - name: Hours alert from nine tenths, shared or for one namespace, unless the limit is 0
    interval: 1m
    input_series:
      - {series: 'gpuhold_budget_limit_unit_seconds{budget="acme"}', values: 1000x3}
      - {series: 'gpuhold_budget_used_unit_seconds{budget="acme"}', values: 899 900 900 0}
      - {series: 'gpuhold_budget_limit_unit_seconds{budget="trial",namespace="ml"}', values: 100x3}
      - {series: 'gpuhold_budget_used_unit_seconds{budget="trial",namespace="ml"}', values: 80 95 110 0}
      - {series: 'gpuhold_budget_limit_unit_seconds{budget="trial",namespace="web"}', values: 100x3}
      - {series: 'gpuhold_budget_used_unit_seconds{budget="trial",namespace="web"}', values: 89x3}
      - {series: 'gpuhold_budget_limit_unit_seconds{budget="closed"}', values: 0x3}
      - {series: 'gpuhold_budget_used_unit_seconds{budget="closed"}', values: 5x3}
    alert_rule_test:
      - {alertname: GPUHoldBudgetNearItsEnd, eval_time: 1m}
      - alertname: GPUHoldBudgetNearItsEnd
        eval_time: 2m
        exp_alerts:
          - exp_labels: {budget: acme, severity: warning}
            exp_annotations:
              summary: 90% of the GPU-hours of GPUBudget acme are used.
              description: At the limit no order is taken and no pod starts. To go on, raise the budget's gpuHours.
          - exp_labels: {budget: trial, namespace: ml, severity: warning}
            exp_annotations:
              summary: 110% of the GPU-hours of GPUBudget trial are used in namespace ml.
              description: At the limit no order is taken and no pod starts. To go on, raise the budget's gpuHours.
      - {alertname: GPUHoldBudgetNearItsEnd, eval_time: 3m}

  - name: One internal error alerts for a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'gpuhold_internal_errors_total{activity="report"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: GPUHoldInternalErrors, eval_time: 1m}
      - alertname: GPUHoldInternalErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: gpu-binder has met errors in its own code, so some claims or nodes may be left as they are.
              description: Each "internal error" in the log of the Deployment gpu-binder names the object.
      - {alertname: GPUHoldInternalErrors, eval_time: 18m}

  - name: A handover raises nothing. Replicas that only follow do, and so do none at all
    interval: 1m
    input_series:
      - {series: 'gpuhold_leader{pod="a"}', values: 1 0 0 0 0 0 0 stale}
      - {series: 'gpuhold_leader{pod="b"}', values: 0 0 1 1 0 0 0 stale}
    alert_rule_test:
      - {alertname: GPUHoldNoLeader, eval_time: 1m}
      - {alertname: GPUHoldNoLeader, eval_time: 5m}
      - alertname: GPUHoldNoLeader
        eval_time: 6m
        exp_alerts: &no_leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No gpu-binder leads, so no claim is bound and no consumer is started.
              description: Running pods and VMs are not affected. See the pods and logs of the Deployment gpu-binder.
      - {alertname: GPUHoldNoLeader, eval_time: 20m, exp_alerts: *no_leader}
