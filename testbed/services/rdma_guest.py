"""A QEMU guest with a Soft-RoCE device, which runs a Python script from the host's own files.

The guest has no network card. Its device `rxe0` lies on the dummy interface `d0`, at `ADDRESS`.
"""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed.services.servers import missing, require

ADDRESS = "192.0.2.1"
MODULES = "virtio_pci 9pnet_virtio 9p crc32_generic dummy ib_uverbs rdma_ucm rdma_rxe"
PYVERBS = Path("/usr/lib/python3/dist-packages/pyverbs")
ROOT = Path(__file__).parents[2]

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mkdir /host
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mount -t 9p -o $options share /host/mnt
chroot /host /bin/sh /mnt/guest.sh
poweroff -f
"""

GUEST = """export PATH=/usr/sbin:/usr/bin:/sbin:/bin PYTHONPATH=/mnt/path:{root} TMPDIR=/mnt
cd /mnt
ip link set lo up
ip link add d0 type dummy
ip addr add {address}/24 dev d0
ip link set d0 up
rdma link add rxe0 type rxe netdev d0
{command} >stdout 2>stderr
echo $? >status
"""


def run_in_guest(script, folder, *arguments, timeout_s=400):
    """Run a script with this Python, in `folder` (there, /mnt), and return what it printed."""
    qemu = require("qemu-system-x86_64", "qemu-system-x86")
    require("rdma", "iproute2")
    if not any(PYVERBS.glob(f"device.{sys.implementation.cache_tag}-*.so")):
        missing("pyverbs for this Python", "sudo apt-get install python3-pyverbs ibverbs-providers")
    kernel = _kernel()
    (folder / "path").mkdir()
    (folder / "path" / "pyverbs").symlink_to(PYVERBS)
    command = shlex.join([sys.executable, str(Path(script).absolute()), *map(str, arguments)])
    (folder / "guest.sh").write_text(
        GUEST.format(root=shlex.quote(str(ROOT)), address=ADDRESS, command=command)
    )
    machine = "-accel tcg -cpu max -m 1024 -nic none -nodefaults -display none -serial stdio"
    console = subprocess.run(
        [
            *(qemu, *machine.split(), "-no-reboot", "-kernel", kernel / "vmlinuz"),
            *("-initrd", _initramfs(kernel, folder), "-append", "console=ttyS0 quiet panic=-1"),
            "-virtfs",
            "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            *("-virtfs", f"local,path={folder},mount_tag=share,security_model=none"),
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
    assert (folder / "status").exists(), console.stdout + console.stderr
    assert (folder / "status").read_text() == "0\n", (folder / "stderr").read_text()
    return (folder / "stdout").read_text()


def _kernel():
    """A folder with Debian's kernel and the modules that the guest needs, in loading order."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gridtide"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / "guest-kernel"
    with (cache / "guest-kernel.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _unpack_kernel(Path(scratch)).rename(folder)
    return folder


def _unpack_kernel(scratch):
    def run(*command):
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            missing("Debian's kernel package", f"sudo apt-get update ({done.stderr.strip()})")
        return done.stdout

    depends = run(require("apt-cache", "apt"), "depends", "linux-image-amd64")
    if not (package := re.search(r"Depends: (linux-image-(\S+))", depends)):
        missing("Debian's kernel package", "sudo apt-get update, on Debian for amd64")
    run("apt-get", "download", package[1])
    run("dpkg-deb", "-x", *scratch.glob("*.deb"), "root")
    run(require("depmod", "kmod"), "-b", "root", package[2])
    modprobe = [require("modprobe", "kmod"), "-d", scratch / "root", "-S", package[2]]
    order = run(*modprobe, "--show-depends", "-a", *MODULES.split())
    kept = scratch / "kept"
    (kept / "modules").mkdir(parents=True)
    for number, module in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", order))):
        shutil.copy(module, kept / "modules" / f"{number:02}-{Path(module).name}")
    shutil.copy(scratch / "root" / "boot" / f"vmlinuz-{package[2]}", kept / "vmlinuz")
    return kept


def _initramfs(kernel, folder):
    tree = folder / "initramfs"
    shutil.copytree(kernel / "modules", tree / "modules")
    (tree / "bin").mkdir()
    shutil.copy(require("busybox", "busybox-static"), tree / "bin")
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    pack = [require("cpio", "cpio"), "--quiet", "-o", "-H", "newc", "-O", folder / "initrd.cpio"]
    subprocess.run(pack, cwd=tree, input=names, text=True, check=True)
    shutil.rmtree(tree)
    return folder / "initrd.cpio"
