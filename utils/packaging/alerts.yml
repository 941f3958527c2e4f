# Prometheus alert rules for Railyard. They expect one scrape job for each system, with a name that starts with "railyard".
groups:
  - name: railyard
    rules:
      - alert: RailyardServerDown
        expr: up{job=~"railyard.*"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The server on {{ $labels.instance }} does not answer."
      - alert: RailyardNoQuorum
        # The second half keeps the alert raised when no replica answers at all.
        expr: max by (job) (railyard_raft_state{state="leader"} or 0 * up{job=~"railyard.*"}) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The system has no leader. Running engines go on, but none can start. See dmg system leader-query."
      - alert: RailyardRanksDown
        expr: max by (job, state) (railyard_ranks{state=~"unresponsive|errored"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} ranks are {{ $labels.state }}. See dmg system query --not-ok."
      - alert: RailyardLinkFlapping
        expr: railyard_findings{code="link-flapping"} > 0
        labels: {severity: warning}
        annotations:
          summary: "A fabric link of {{ $labels.instance }} keeps going down. See dmg network check."
      - alert: RailyardCertificateExpiring
        expr: railyard_certificate_expiry_timestamp_seconds - time() < 30 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }}, or its authority, ends within 30 days."
      - alert: RailyardCheckFails
        expr: railyard_findings{severity="error"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has the error {{ $labels.code }}. See dmg network check."
      - alert: RailyardLinkErrors
        expr: railyard_findings{code="link-errors", severity="warning"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The error counters of a fabric link of {{ $labels.instance }} are rising. See dmg network check."
