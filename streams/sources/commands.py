"""Run the site's own programs, for sources that poll them. No shell is involved."""

import asyncio
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import BinaryIO

from streams.errors import Unreachable


@asynccontextmanager
async def output_of(
    argv: Sequence[str], timeout_s: float, env: Mapping[str, str] | None = None
) -> AsyncIterator[BinaryIO]:
    """What a command printed, once it has succeeded. It waits in a file, so it may be large."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as complaints:
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=complaints,
                env={k: v for k, v in os.environ.items() if not k.startswith("GRIDTIDE_")}
                | dict(env or {}),
                process_group=0,
            )
        except OSError as error:
            raise Unreachable(f"cannot run {argv[0]}: {error.strerror}") from None
        try:
            await asyncio.wait_for(process.wait(), timeout_s)
        except TimeoutError:
            raise Unreachable(f"{argv[0]} did not finish within {timeout_s:g} s") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            complaints.seek(0)
            reason = " ".join(complaints.read(500).decode(errors="replace").split())
            raise Unreachable(f"{argv[0]} exited with status {process.returncode}: {reason}")
        output.seek(0)
        yield output
