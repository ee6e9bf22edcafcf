"""What the fixtures for real servers share."""

import os
import shutil
import socket
import subprocess
import time

import pytest

wanted = True
"""`pytest --no-servers` turns it off."""


def missing(what, remedy):
    """A missing server skips its tests on a user's machine, and fails them in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: {remedy}")


def require(program, package, *folders):
    """The path of a program from the given Debian package."""
    if not wanted:
        pytest.skip("--no-servers")
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin", "/sbin"])
    return shutil.which(program, path=path) or missing(program, f"sudo apt-get install {package}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what, timeout_s=60):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def stop(process, timeout_s=20):
    process.terminate()
    try:
        process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
