"""Run the `gridtide` command inside this process, which spares it a second of imports."""

import asyncio
import gc
import logging
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import Future
from contextlib import ExitStack, chdir
from threading import Thread
from unittest import mock

from pipeline.cli.main import main


def run_in_process(arguments, cwd, env, stdin):
    """As `subprocess.run` with captured text. It borrows the whole process, so one at a time."""
    with ExitStack() as stack:
        files = {
            name: stack.enter_context(tempfile.TemporaryFile("w+", errors="backslashreplace"))
            for name in ("stdin", "stdout", "stderr")
        }
        files["stdin"].write(stdin or "")
        files["stdin"].seek(0)
        # The command may close its standard input.
        files["stdin"] = stack.enter_context(os.fdopen(os.dup(files["stdin"].fileno())))
        gc.freeze()  # or other tests' garbage could complain on this command's stderr
        stack.callback(gc.unfreeze)
        with (
            chdir(cwd),
            mock.patch.dict(os.environ, env, clear=True),
            mock.patch.multiple(sys, argv=["gridtide", *arguments], **files),
            mock.patch.object(logging.getLogger(), "handlers", []),
            mock.patch.object(signal, "signal"),
            mock.patch.object(asyncio.SelectorEventLoop, "add_signal_handler"),
        ):
            # A thread of its own, since the test's may be running an event loop.
            Thread(target=_main, args=[status := Future()], daemon=True).start()
            code = status.result()
        for name in ("stdout", "stderr"):
            files[name].seek(0)
        texts = files["stdout"].read(), files["stderr"].read()
        return subprocess.CompletedProcess(arguments, code, *texts)


def _main(status):
    try:
        main()
    except SystemExit as end:
        status.set_result(end.code or 0)
    except BaseException as error:
        status.set_exception(error)
    else:
        status.set_result(0)
