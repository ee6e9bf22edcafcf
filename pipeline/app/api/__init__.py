"""Every question and command, declared once. Python, HTTP and the command line all come here.

Help and `--server` import these modules, so they import nothing heavy until a command runs.
"""

from pipeline.app.api import accounting, allocation, fabric, ingest, nettest, ranking, system
from pipeline.app.api.operation import Operation

OPERATIONS: dict[str, type[Operation]] = {
    declared.command: declared
    for area in (ingest, accounting, ranking, allocation, fabric, nettest, system)
    for declared in vars(area).values()
    if isinstance(declared, type) and issubclass(declared, Operation) and declared.command
}
