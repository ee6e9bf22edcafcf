# Your site, as the containers see it. The config.yaml at the top of the checkout shows the keys.
# The log, the store and the secrets are set in compose.yaml.
timezone: UTC
