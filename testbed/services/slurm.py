"""A real one-node Slurm with accounting, on a loopback of its own. It needs root."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from testbed.services.servers import missing, require, wait_for

CLUSTER = "test"
CLIENTS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue")
DAEMONS = {
    "munged": "munge",
    "mariadbd": "mariadb-server",
    "slurmdbd": "slurmdbd",
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "ip": "iproute2",
    "sacct": "slurm-client",
}

SLURM_CONF = """\
ClusterName={cluster}
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
CommunicationParameters=NoAddrCache
ReturnToService=2
JobAcctGatherType=jobacct_gather/linux
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.socket
AccountingStoreFlags=job_comment
NodeName=node01 NodeHostname=localhost NodeAddr=127.0.0.1 RealMemory=8000 {node}
PartitionName=batch Nodes=node01 Default=YES MaxTime=2-00:00:00 State=UP
PartitionName=short Nodes=node01 MaxTime=00:30:00 State=UP
"""

SLURMDBD_CONF = """\
AuthInfo=socket={folder}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""

START = """\
set -e
ip link set lo up
# Without an address beside 127.0.0.1, the resolver offers Slurm no IPv4 at all.
ip address add 127.0.0.2/8 dev lo
hostname localhost
munged -F -f --key-file=munge.key --socket=$PWD/munge.socket --pid-file=munge.pid \
    --seed-file=munge.seed &
database="--no-defaults --user=root --datadir=$PWD/db --innodb-log-file-size=8M"
mariadb-install-db $database --skip-test-db
mariadbd $database --socket=$PWD/db.socket --bind-address=127.0.0.1 --skip-grant-tables \
    --character-set-server=utf8mb4 --innodb-flush-log-at-trx-commit=0 &
until mariadb-admin --no-defaults --socket=db.socket ping; do sleep 0.2; done
slurmdbd -D &
until sacctmgr -i add cluster {cluster}; do sleep 0.2; done
slurmctld -D &
slurmd -D -N node01 &
touch started
wait
"""


class Slurm:
    """Cluster `test`: node01 with 8 CPUs and 8000 MiB, in the partitions `batch` and `short`.

    `programs` is a folder of Slurm's client commands that reach it from anywhere.
    `node` is the rest of node01's line in slurm.conf.
    """

    def __init__(self, node="CPUs=8"):
        for program, package in DAEMONS.items():
            require(program, package)
        unshare = [require("unshare", "util-linux"), "--net", "--uts", "--pid", "--fork"]
        unshare += ["--mount-proc", "--kill-child"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            missing("namespaces for Slurm", "run the tests as root")
        self.folder = Path(tempfile.mkdtemp(prefix="gridtide-slurm-"))
        self.programs = self.folder / "bin"
        self._write_files(node)
        path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
        with (self.folder / "daemons.log").open("w") as log:
            self.process = subprocess.Popen(
                [*unshare, "sh", "-c", START.format(cluster=CLUSTER)],
                cwd=self.folder,
                env={"PATH": path, "SLURM_CONF": str(self.folder / "slurm.conf")},
                stdout=log,
                stderr=log,
            )
        try:
            self._write_clients()
            wait_for(self._ready, "Slurm", 180)
        except BaseException:
            print((self.folder / "daemons.log").read_text()[-4000:])
            self.stop()
            raise

    def _write_files(self, node):
        for name in ("bin", "state", "spool"):
            (self.folder / name).mkdir()
        names = {"folder": self.folder, "cluster": CLUSTER, "node": node}
        files = {
            "slurm.conf": SLURM_CONF.format(**names),
            "slurmdbd.conf": SLURMDBD_CONF.format(**names),
            "munge.key": os.urandom(64).hex(),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o600)

    def _write_clients(self):
        enter = f"nsenter --net=/proc/{self.process.pid}/ns/net"
        for name in CLIENTS:
            program = shlex.quote(require(name, "slurm-client"))
            line = f'SLURM_CONF={self.folder}/slurm.conf exec {enter} {program} "$@"'
            (self.programs / name).write_text(f"#!/bin/sh\n{line}\n")
            (self.programs / name).chmod(0o755)

    def _ready(self):
        assert self.process.poll() is None, "Slurm's daemons did not start"
        return (self.folder / "started").exists() and "idle" in self.run("sinfo", check=False)

    def run(self, program, *arguments, check=True):
        """What a client command prints."""
        command = [self.programs / program, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def submit(self, script, *options):
        """Return the job's id."""
        options = ["--parsable", "--output=/dev/null", *options, f"--wrap={script}"]
        return self.run("sbatch", *options).strip()

    def stop(self):
        """Ending the namespace's first process ends every daemon and job in it."""
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture(scope="session")
def slurm():
    server = Slurm()
    yield server
    server.stop()
