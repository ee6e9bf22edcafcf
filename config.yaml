# Everything works without this file. Remove the "# " before what you need, and check it with
# `gridtide config check`. Any key can come from the environment too: GRIDTIDE_WEB__PORT=9000.

timezone: UTC               # of days in reports, and of times that you type
data_dir: gridtide-data     # the embedded log and the SQLite store

# clusters:                 # each with hosts is a CE that jobs can be placed on
#   alpha:
#     timezone: Europe/London
#     hosts:
#       - {names: "n[01-04]", cpu: 64, ram: 256GiB, disk: 1TB}
# kafka: {bootstrap_servers: "localhost:9092"}
# store: {url: "postgresql://gridtide@localhost/gridtide"}
# web: {port: 8080}
# accounting:               # live sources, under `gridtide run`
#   follow: [{path: /var/spool/pbs/server_priv/accounting}]
#   sacct: [{every: 1m}]
# fabric: {discovery: true}
# nettest: {peers: "n[01-04]", every: 15m}
# ranking:
#   slurm: {cluster: alpha}
#   profiles:
#     wide: {jdl: "CpuNumber = 128;"}
# usage:
#   rates: [{core_hour: 0.02, gpu_hour: 0.5}]
# allocation:
#   budgets: [{account: climate, granted: 5000}]
