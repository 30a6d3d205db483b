---
# By Node, the GPUNode status that a check run has only pretended to write.
catalog_pending_reports: >-
  {%- set reports = {} -%}
  {%- for host in (ansible_play_hosts if ansible_check_mode else []) -%}
  {%-   set own = hostvars[host] -%}
  {%-   set _ = own.agent_report.status | default(none)
                and reports.update({own.agent_cluster.node_names[host]: own.agent_report.status}) -%}
  {%- endfor -%}
  {{ reports }}
