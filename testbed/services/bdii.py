"""A real OpenLDAP server with the GLUE schemas, which is what a BDII is to its clients."""

import subprocess
from pathlib import Path

from testbed.services.servers import free_port, listening, missing, require, stop, wait_for

SCHEMAS = Path("/etc/ldap/schema")
INCLUDED = ("core", "cosine", "Glue-CORE", "Glue-MDS", "Glue-CE", "Glue-CESEBind", "GLUE20")

DATABASE = """
database mdb
suffix "o={root}"
rootdn "cn=test,o={root}"
rootpw test
directory "{folder}/{root}"
"""


class Bdii:
    """It serves `o=grid` and `o=glue`, both empty at first."""

    def __init__(self, folder):
        self._slapd = require("slapd", "slapd")
        require("ldapsearch", "ldap-utils")
        if not (SCHEMAS / "GLUE20.schema").exists():
            missing("the GLUE schemas", "sudo apt-get install glue-schema")
        self.folder = folder
        self.port = free_port()
        self.url = f"ldap://127.0.0.1:{self.port}"
        lines = [f"include {SCHEMAS}/{name}.schema" for name in INCLUDED]
        lines += ["modulepath /usr/lib/ldap", "moduleload back_mdb"]
        for root in ("grid", "glue"):
            (folder / root).mkdir()
            lines.append(DATABASE.format(root=root, folder=folder))
        (folder / "slapd.conf").write_text("\n".join(lines))
        self.start()
        for root in ("grid", "glue"):
            self.change(root, f"dn: o={root}\nobjectClass: organization\no: {root}\n")

    def start(self):
        command = [self._slapd, "-d", "0", "-f", self.folder / "slapd.conf", "-h", self.url]
        self.process = subprocess.Popen(command)
        wait_for(lambda: self.process.poll() is not None or listening(self.port), "slapd")
        assert self.process.poll() is None

    def change(self, root, ldif):
        """Add entries, or apply LDIF change records."""
        login = ["-x", "-H", self.url, "-D", f"cn=test,o={root}", "-w", "test"]
        done = subprocess.run(["ldapadd", *login], input=ldif, capture_output=True, text=True)
        assert not done.returncode, done.stderr

    def stop(self):
        stop(self.process)
