"""Synthetic records of the same job, by its number, in each format."""

import json
import time

SUBMIT, START, END = 1_709_287_100, 1_709_287_200, 1_709_290_800  # the last is 2024-03-01 11:00 UTC

SACCT_HEADER = "JobID|JobName|User|Submit|Start|End|Elapsed|NCPUS|AllocTRES|State|Comment\n"


def sacct(number=7, name="sim", comment=""):
    return (
        f"{number}|{name}|alice|2024-03-01T09:58:20|2024-03-01T10:00:00|2024-03-01T11:00:00|"
        f"01:00:00|4|cpu=4,gres/gpu=1,mem=8G,node=1|COMPLETED|{comment}\n"
    )


def sacct_json(number=7, comment="", **changes):
    job = {
        "job_id": number,
        "name": "sim",
        "user": "alice",
        "allocation_nodes": 1,
        "comment": {"job": comment},
        "state": {"current": ["COMPLETED"]},
        "time": {"submission": SUBMIT, "start": START, "end": END, "elapsed": 3600},
        "tres": {"allocated": [{"type": "cpu", "name": "", "count": 4}]},
    }
    return json.dumps(job | changes)


def jobcomp(number=7, comment="", **changes):
    message = {
        "jobid": number,
        "job_name": "sim",
        "username": "alice",
        "state": "COMPLETED",
        "@submit": "2024-03-01T09:58:20",
        "@start": "2024-03-01T10:00:00",
        "@end": "2024-03-01T11:00:00",
        "elapsed": 3600,
        "nodes": "n1",
        "total_cpus": 4,
        "het_job_id": 0,
        "het_job_offset": 0,
        "script": "#!/bin/sh\nexport TOKEN=hunter2",
    } | ({"comment": comment} if comment else {})
    return json.dumps(message | changes) + "\n"


def jobcomp_filetxt(number=7, name="sim", state="COMPLETED", nodes="n1", folder="/w", more=""):
    return (
        f"JobId={number} UserId=alice(1000) GroupId=phys(100) Name={name} JobState={state} "
        "Partition=main TimeLimit=120 StartTime=2024-03-01T10:00:00 EndTime=2024-03-01T11:00:00 "
        f"NodeList={nodes} NodeCnt=1 ProcCnt=4 WorkDir={folder} ReservationName= "
        "Tres=cpu=4,mem=8G,node=1,gres/gpu=2 Account=phys QOS=normal WcKey= Cluster=unknown "
        f"SubmitTime=2024-03-01T09:58:20 EligibleTime=unknown{more} DerivedExitCode=0:0 "
        "ExitCode=0:0 \n"
    )


def jsonl(number=7, **changes):
    job = {"cluster": "default", "job_id": str(number), "name": "sim", "user": "alice", "cpus": 4}
    times = {"submitted_ms": SUBMIT * 1000, "started_ms": START * 1000, "ended_ms": END * 1000}
    return json.dumps(job | times | {"state": "completed"} | changes) + "\n"


def pbs(number=7, kind="E", more="Exit_status=0"):
    return (
        f"03/01/2024 11:00:00;{kind};{number}.server;user=alice jobname=sim ctime={SUBMIT} "
        f"start={START} exec_host=n1/0*4 end={END} {more} resources_used.walltime=01:00:00\n"
    )


def gridengine(number=7, task=0, pe_task="NONE", failed=0, times=f"{START}:{END}"):
    return (
        f"all.q:n1:phys:alice:sim:{number}:sge:0:{SUBMIT}:{times}:{failed}:0:3600:{'0:' * 17}"
        f"NONE:dept:smp:4:{task}:1800.0:7.3:0.0:-l h_rt=2:00:00,gpu=2:0.0:{pe_task}:4096.0:0:0\n"
    )


def gridengine_json(number=7, group="eusage", **changes):
    times = {"submission_time": SUBMIT, "start_time": START, "end_time": END}
    job = {"job_number": number, "task_number": 0, "owner": "alice", "group": "phys"}
    job |= {name: at * 10**6 + 842_333 for name, at in times.items()}
    job |= {"account": "sge", "qname": "all.q", "hostname": "n1", "slots": 4, "job_name": "sim"}
    job |= {"category": "-l h_rt=2:00:00,gpu=2", "failed": 0, "exit_status": 0}
    usage = {"rusage": {"ru_wallclock": 3600}, group: {"cpu": 1800.0, "maxvmem": 4096.0}}
    return json.dumps(job | {"usage": usage} | changes, separators=(",", ":")) + "\n"


def qacct(number=7, spelling="%a %b %e %H:%M:%S %Y", **changes):
    times = {"qsub_time": SUBMIT, "start_time": START, "end_time": END}
    job = {"qname": "all.q", "hostname": "n1", "group": "phys", "owner": "alice"}
    job |= {"project": "NONE", "jobname": "sim", "jobnumber": number, "taskid": "undefined"}
    job |= {name: time.strftime(spelling, time.gmtime(at)) for name, at in times.items()}
    job |= {"account": "sge", "granted_pe": "smp", "slots": 4, "failed": 0, "exit_status": 0}
    job |= {"ru_wallclock": "3600s", "cpu": "1800.000s", "category": "-l h_rt=2:00:00,gpu=2"}
    job |= {"maxvmem": "4.000KB", "arid": "undefined"}
    return "=" * 62 + "".join(f"\n{k:13}{v!s:20}" for k, v in (job | changes).items()) + "\n"


def lsf(number=7, status=64, wait_status=0, index=0, reason=0, comment="", effective=""):
    return (
        f'"JOB_FINISH" "10.1" {END} {number} 1000 0 4 {SUBMIT} 0 0 {START} "alice" "normal" "" "" '
        f'"" "login" "/w" "" "" "" "1.7" 1 "n1" 2 "3*n1" "n2" {status} 1.0 "sim" "say ""hi"" now" '
        f'10.5 1.5 {"-1 " * 17}"" "phys" {wait_status} 4 "" "" {index} 2048 0 "" "" "" "" 0 "" '
        f'{reason} "" -1 "" "" "" "" -1 "" "" 0 "" 0 "" "{comment}" 1 "k" "v" 1 "n1" 1 0 1 1 0 '
        f'7200 0 0 "{effective}" "" -1 "" -1 0 "" 0 0 "" 3600 "/w"\n'
    )


def swf(number=7):
    return f"{number} 100 100 3600 4 450.5 -1 4 7200 1024 1 3 2 -1 1 -1 -1 -1\n"


def htcondor(number=7, comment="", status=4, more="ExitCode = 0"):
    return (
        f'ClusterId = {number}\nProcId = 0\nOwner = "alice"\nCmd = "/bin/sim"\nQDate = {SUBMIT}\n'
        f"JobStatus = {status}\nJobStartDate = {START}\nCompletionDate = {END}\n"
        f'{more}\nComment = "{comment}"\n'
        f"RequestMemory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 1)\n"
        f"RemoteWallClockTime = 3600.0\nRequestCpus = 4\n*** Offset = 0 ClusterId = {number}\n"
    )


def htcondor_json(number=7, indent=None, **changes):
    ad = {"ClusterId": number, "ProcId": 0, "Owner": "alice", "Cmd": "/bin/sim", "QDate": SUBMIT}
    ad |= {"JobStatus": 4, "JobStartDate": START, "CompletionDate": END, "ExitCode": 0}
    ad |= {"RemoteWallClockTime": 3600.0, "RequestCpus": "/Expr(2 * Pairs)/", "Pairs": 2}
    return json.dumps(ad | changes, indent=indent).replace("/", "\\/") + "\n"


def htcondor_xml(number=7):
    whole = {"ClusterId": number, "ProcId": 0, "QDate": SUBMIT, "JobStatus": 4, "ExitCode": 0}
    whole |= {"JobStartDate": START, "CompletionDate": END, "Pairs": 2}
    values = {name: f"<i>{value}</i>" for name, value in whole.items()} | {
        "ToE": '<c><a n="Who"><s>itself</s></a></c>',
        "Owner": "<s>alice</s>",
        "Cmd": "<s>/bin/sim</s>",
        "ExitBySignal": '<b v="f"/>',
        "RemoteWallClockTime": "<r>3.600000000000000E+03</r>",
        "RequestCpus": "<e>2 * Pairs</e>",
    }
    return "<c>\n" + "".join(f'    <a n="{k}">{v}</a>\n' for k, v in values.items()) + "</c>\n"


def loadleveler(number=7, more=""):
    return (
        f"<JobStep><LL_StepID>{number}</LL_StepID><LL_JobSubmitTime>{SUBMIT}</LL_JobSubmitTime>"
        f"<LL_StepStartTime>{START}</LL_StepStartTime><LL_StepCompletionCode>0</LL_StepCompletionCode>"
        f"<LL_StepCompletionDate>2024-03-01T12:00:00+01:00</LL_StepCompletionDate>"
        f"<LL_StepTaskInstanceCount>4</LL_StepTaskInstanceCount>{more}</JobStep>\n"
    )


def ogf_ur(number=7, status="completed"):
    return (
        f"<UsageRecord><JobIdentity><LocalJobId>{number}</LocalJobId></JobIdentity>"
        f"<Status>{status}</Status><QueueTime>2024-03-01T09:58:20Z</QueueTime>"
        "<StartTime>2024-03-01T10:00:00Z</StartTime><EndTime>2024-03-01T11:00:00Z</EndTime>"
        "<WallDuration>PT1H</WallDuration><Processors>4</Processors></UsageRecord>\n"
    )


def csv(number=7):
    return f"{number},{SUBMIT}000,{START}000,{END}000,4,completed\n"


FILES = {
    "csv": ("job_id,submitted_ms,started_ms,ended_ms,cpus,state\n", csv, ""),
    "gridengine": ("# Version: 8.1.9\n", gridengine, ""),
    "htcondor": ("", htcondor, ""),
    "htcondor-json": ("", htcondor_json, ""),
    "htcondor-xml": (
        '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n',
        htcondor_xml,
        "</classads>\n",
    ),
    "jobcomp": ("", jobcomp, ""),
    "jobcomp-filetxt": ("", jobcomp_filetxt, ""),
    "jsonl": ("", jsonl, ""),
    "loadleveler": ('<?xml version="1.0"?>\n<History>\n', loadleveler, "</History>\n"),
    "lsf": ("", lsf, ""),
    "ogf-ur": ("<UsageRecords>\n", ogf_ur, "</UsageRecords>\n"),
    "pbs": ("", pbs, ""),
    "qacct": ("", qacct, ""),
    "sacct": (SACCT_HEADER, sacct, ""),
    "sacct-json": ('{"jobs": [\n', lambda n: f"{',' if n > 1 else ''}{sacct_json(n)}\n", "]}\n"),
    "swf": (f"; UnixStartTime: {SUBMIT - 100}\n", swf, ""),
}


def file_of(format_name, count=3):
    """Jobs 1 to `count`."""
    opening, record, closing = FILES[format_name]
    return opening + "".join(map(record, range(1, count + 1))) + closing


def numbers(jobs):
    return [int(job["job_id"].partition(".")[0]) for job in jobs]
