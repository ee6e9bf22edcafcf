groups:
  - name: gridtide
    rules:
      # Each of gridtide's own alerts, one for one. The summary is kept out of the alert's
      # identity, so that a new wording does not page again.
      - alert: GridtideAlert
        expr: max by (id, kind) (gridtide_alert_firing{kind!="link_narrow"}) == 1
        labels: {severity: page}
        annotations: &its_summary
          summary: >-
            {{ with printf "gridtide_alert_firing{id=%q}" $labels.id | query }}
            {{- . | first | label "summary" }}{{ end }}
      # A narrow link may be a split cable, so it wakes nobody.
      - alert: GridtideNarrowLink
        expr: max by (id, kind) (gridtide_alert_firing{kind="link_narrow"}) == 1
        labels: {severity: ticket}
        annotations: *its_summary
      - alert: GridtideAway
        expr: up{job="gridtide"} == 0 or gridtide_ready == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: gridtide does not answer, or cannot reach its log or store
      - alert: GridtideConsumerStuck
        expr: min_over_time(gridtide_consumer_lag[10m]) > 0 and gridtide_consumer_age_seconds > 600
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.consumer }} has events to read and has read none for ten minutes"
      - alert: GridtideSourceDown
        expr: gridtide_source_up == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: source {{ $labels.source }} is failing or quiet
      - alert: GridtideDeadLetters
        expr: gridtide_dead_letters > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} records were rejected; `gridtide dead-letters` lists them"
