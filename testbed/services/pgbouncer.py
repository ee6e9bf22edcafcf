"""A real PgBouncer before a PostgreSQL server, pooling by transaction."""

import os
import subprocess

from testbed.services.servers import free_port, listening, require, wait_for

SETTINGS = """
[databases]
* = host=127.0.0.1 port={server_port} user=gridtide
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


class PgBouncer:
    def __init__(self, postgres):
        """Round robin gives a client's transactions other server connections, as load would."""
        program = require("pgbouncer", "pgbouncer")
        self._server_port, self.port = postgres.port, free_port()
        file = postgres.folder / f"pgbouncer-{self.port}.ini"
        file.write_text(SETTINGS.format(server_port=postgres.port, port=self.port))
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.process = subprocess.Popen([program, "--quiet", file], user=user)
        wait_for(lambda: listening(self.port), "PgBouncer")

    def before(self, url):
        return url.replace(f":{self._server_port}/", f":{self.port}/")

    def stop(self):
        self.process.kill()
        self.process.wait()
