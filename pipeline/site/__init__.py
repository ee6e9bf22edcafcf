"""What the areas share: clusters, hosts, resources, units, alerts and uploads."""
