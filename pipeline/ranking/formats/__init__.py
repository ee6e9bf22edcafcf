"""The ranking formats, in the order in which they are tried."""

from pipeline.ranking.formats import condor, glue, scontrol, sinfo, squeue
from pipeline.ranking.formats.reports import report_format

FORMATS = (
    report_format("ldif", glue.recognise, glue.reports),
    report_format("sinfo", sinfo.recognise, sinfo.reports),
    report_format("scontrol", scontrol.recognise, sinfo.reports),
    report_format("squeue", squeue.recognise, squeue.reports),
    report_format("condor-status", condor.recognise, condor.reports),
)
