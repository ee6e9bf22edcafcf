route:
  receiver: operators
  group_by: [alertname, kind]

receivers:
  # Add your email_configs, slack_configs or webhook_configs. Until then, alerts only show in
  # Alertmanager's own page.
  - name: operators
