"""The accounting formats, in the order in which they are tried."""

from pipeline.accounting.formats import (
    gridengine,
    htcondor,
    htcondor_json,
    htcondor_xml,
    jobcomp,
    jobcomp_filetxt,
    loadleveler,
    lsf,
    ogf_ur,
    own,
    pbs,
    qacct,
    sacct,
    sacct_json,
    swf,
)
from pipeline.ingest.uploads import Format

FORMATS: tuple[Format, ...] = (
    loadleveler.FORMAT,
    ogf_ur.FORMAT,
    htcondor_xml.FORMAT,
    sacct_json.FORMAT,
    jobcomp.FORMAT,
    jobcomp_filetxt.FORMAT,
    own.JSON_FORMAT,
    htcondor_json.FORMAT,
    pbs.FORMAT,
    lsf.FORMAT,
    gridengine.FORMAT,
    qacct.FORMAT,
    swf.FORMAT,
    htcondor.FORMAT,
    own.CSV_FORMAT,
    sacct.FORMAT,
)
