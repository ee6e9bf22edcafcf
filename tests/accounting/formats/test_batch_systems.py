"""Each form of a system gives the same job, with what it held, wherever that is stated."""

import json

import pytest

from pipeline.accounting.formats.shared.asides import blank_asides
from tests.accounting.formats import samples
from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import END, FILES, START, file_of, numbers

ASIDES = "[ann@login ~]$ tail -n 9 log\n  # the rest: a=b\nann@login:~$ cat more\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{END}:acct:{samples.gridengine()}",
        samples.gridengine_json(),
        "// saved\n" + samples.gridengine_json(7.0, end_time=END * 1e6, failed=0.0),
        samples.gridengine_json(group="usage", pe_taskid="NONE"),
        samples.gridengine_json(time=END * 10**6, type="acct"),
        samples.qacct(),
        samples.qacct(spelling="%Y-%m-%d %H:%M:%S.842333"),
        samples.qacct(spelling="%m/%d/%Y %H:%M:%S.000"),
        samples.qacct() + "Total System Usage\n  WALLCLOCK  UTIME\n==========\n  3600  1.0\n",
    ],
)
def test_every_form_of_grid_engine_gives_the_job_of_its_accounting_file(text):
    assert read(text).job == read(samples.gridengine()).job


def test_univas_milliseconds_are_the_same_in_qacct():
    row = samples.gridengine(times=f"{START}652:{END}652")
    printed = samples.qacct(spelling="%m/%d/%Y %H:%M:%S.652")
    assert read(row).job["ended_ms"] == read(printed).job["ended_ms"] == END * 1000 + 652


def test_reportings_other_records_are_no_jobs():
    others = f"{END}:host:n1:{END}:X:cpu=1.0\n" * 30 + f"{END}:new_job:{END}:7:-1:NONE:sim\n"
    in_json = json.dumps({"time": END * 10**6, "type": "job_log", "job_number": 7}) + "\n"
    for start in others, in_json * 31:
        reading = read(start + samples.gridengine_json(type="acct"))
        assert (reading.job["job_id"], reading.upload.passed_over.total()) == ("7", 31)


def test_a_run_that_reporting_records_each_night_counts_once_and_whole():
    def report(times, status):
        row = samples.gridengine(times=times).replace(":0:3600:0:0:", f":{status}:3600:5000:400:")
        return f"{END}:acct:{row}"

    text = report(f"{START}:{START + 2400}", 2**32 - 1) + report(f"{START + 2400}:{END}", 0)
    has(read(text).job, started_ms=START * 1000, wall_s=3600, cpu_s=5400)


def test_qacct_explains_its_codes_and_lists_more_than_jobs():
    killed = samples.qacct(failed="100 : assumedly after job", exit_status="137 (Killed)", taskid=3)
    unstarted = samples.qacct(8, start_time="-/-", end_time="-/-")
    task = samples.qacct(qsub_time="Thu Jan  1 01:00:00 1970")
    reading = read(killed + unstarted + task, timezone="Asia/Tokyo")
    has(reading.job, job_id="7.3", exit_code=137, state="failed", ended_ms=(END - 9 * 3600) * 1000)
    assert reading.upload.passed_over.total() == 2


@pytest.mark.parametrize(("asked", "gpus"), [("gpu_card=3", 3), ("gpu_c=7.0,gpus=0.25", 1)])
def test_grid_engines_gpus_go_by_several_names(asked, gpus):
    has(read(samples.gridengine().replace("gpu=2", asked)).job, gpus=gpus)


@pytest.mark.parametrize(
    "text",
    [
        samples.htcondor_json(1),
        "// saved\n" + samples.htcondor_json(1.0, ProcId=0.0),
        f"[\n{samples.htcondor_json(1, indent=2)}]\n",
        f"[{samples.htcondor_json(1).strip()}]",
        file_of("htcondor-xml", 1),
    ],
)
def test_every_form_of_htcondor_gives_the_job_of_its_history_file(text):
    assert read(text).job == read(samples.htcondor(1)).job


def test_a_rejected_ad_keeps_its_environment_to_itself():
    ad = samples.htcondor_json(CompletionDate=1, Environment="TOKEN=hunter2")
    for text in ad, f"[{ad}]":
        [letter] = read(text).letters
        assert "alice" in letter.payload
        assert "hunter2" not in letter.payload


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("RequestCpus = TARGET.Cpus\nCpusProvisioned = 8\nMachineAttrCpus0 = 64", {"cpus": 8}),
        ("RequestCpus = TARGET.Cpus\nMachineAttrCpus0 = 64", {"cpus": 64}),
        ('RequestCpus = TARGET.Cpus\nMATCH_EXP_JOB_GLIDEIN_Cpus = "16"', {"cpus": 16}),
        ("RequestCpus = TARGET.Cpus ?: Threads\nThreads = 2 * 3", {"cpus": 6}),
        ("RequestCpus = TARGET.Cpus", {"cpus": None}),
        ("RequestCpus = 2\nMachineAttrCpus0 = 64", {"cpus": 2}),
        ("Rank = 0", {"cpus": 1, "gpus": None}),
        ("RequestGPUs = N\nN = 2\nRequestMemory = N * 512", {"gpus": 2, "ram_bytes": 2**30}),
        ('RequestGPUs = TARGET.GPUs\nAssignedGPUs = "GPU-a,GPU-b"', {"gpus": 2}),
        ("JobUniverse = 7\nRequestCpus = 1", {"cpus": 0}),
        ("JobUniverse = 12\nRequestCpus = 4\nRequestGPUs = 1", {"cpus": 0, "gpus": 0}),
        ("JobUniverse = 11\nRequestCpus = 8\nMaxHosts = 4", {"cpus": 32, "nodes": 4}),
    ],
)
def test_what_an_htcondor_job_held(attributes, expected):
    ad = samples.htcondor(8).replace("RequestCpus = 4", attributes)
    reading = read(samples.htcondor(more="Threads = 99") + ad)
    has(reading.jobs[1], **expected)
    assert bool(reading.upload.notes) == (expected == {"cpus": None})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("L.ncpus=1 L.mppwidth=64 L.mppnppn=24", {"cpus": 64, "nodes": 3, "hosts": None}),
        ("L.mppwidth=8 L.mppdepth=6 L.mppnodect=2", {"cpus": 48, "nodes": 2}),
        ("L.mppwidth=8 L.mppnodect=-1 L.mppmem=1gb", {"nodes": None, "ram_bytes": 2**33}),
        ("L.size=1024", {"cpus": 1024}),
        ("L.procs=12", {"cpus": 12}),
        ("L.ncpus=16 L.pmem=1gb", {"cpus": 16, "nodes": 1, "ram_bytes": 2**34}),
        ("L.nodes=2:ppn=8", {"cpus": 16}),
        ("L.select=2:ncpus=4:ngpus=1:mem=1gb+ncpus=1", {"cpus": 9, "gpus": 2, "ram_bytes": 2**31}),
        ("exec_vnode=(12:ncpus=4:ngpus=1+13:ncpus=4)", {"cpus": 8, "gpus": 1}),
        ("exec_gpus=n1-gpu/0+n1-gpu/1", {"cpus": 1, "gpus": 2}),
    ],
)
def test_what_a_pbs_job_held_when_exec_host_names_one_core(fields, expected):
    line = samples.pbs(more=fields.replace("L.", "Resource_List.")).replace("n1/0*4", "n1/0")
    has(read(line).job, **expected)


def vnodes(*names):
    return "exec_vnode=" + "+".join(f"({name}:ncpus=8)" for name in names)


@pytest.mark.parametrize(
    ("exec_host", "fields", "cpus", "nodes"),
    [
        ("mom/7*8+mom/8*8", f"{vnodes('xc_1', 'xc_2')} L.nodect=2", 16, 2),
        ("mom/0*8", vnodes("nid1", "nid2", "nid3"), 24, 3),
        ("mom/0*8", vnodes("xc_1"), 8, 1),
        ("mom/0+mom/1*0", f"{vnodes('xc_1_0', 'xc_1_1')} L.nodect=2", 16, 1),
        ("mom/0", vnodes("xc_1_0:ncpus=8+xc_1_1", "xc_2_0:ncpus=8+xc_2_1"), 32, 2),
        ("mom/2", "L.nodes=4:ppn=32:xe L.nodect=4", 128, 4),
        ("mom/0*8", "L.ncpus=24 L.nodect=3", 24, 3),
        ("mom/3", "L.size=1200", 1200, None),
        ("mom/0*2", "L.mppwidth=2 L.mppnppn=1", 2, 2),
    ],
)
def test_a_crays_service_node_is_not_where_a_pbs_job_ran(exec_host, fields, cpus, nodes):
    line = samples.pbs(more=fields.replace("L.", "Resource_List.")).replace("n1/0*4", exec_host)
    has(read(line).job, cpus=cpus, nodes=nodes, hosts=None)


@pytest.mark.parametrize(
    ("exec_host", "fields", "cpus"),
    [
        ("n1/0*8+n1/1*8", f"{vnodes('n1', 'n1')} L.nodect=2", 16),
        ("n1/0+n1/1", f"{vnodes('n1[0]', 'n1[1]')} L.nodect=2", 16),
        ("n1/0*8+n1/1*8", f"{vnodes('n1_0', 'n1_1')} L.nodect=2", 16),
        ("n1/0*8", vnodes("alias"), 8),
        ("n1/0+n1/1", "L.select=2:ncpus=8 L.nodect=2", 16),
        ("n1/0-7", "L.nodes=4:ppn=2 L.nodect=4", 8),
        ("n1/0", "resources_used.ncpus=16", 16),
        ("n1/0", "L.ncpus=1 resources_used.ncpus=16", 1),
    ],
)
def test_pbs_chunks_that_share_a_host_are_one_node(exec_host, fields, cpus):
    line = samples.pbs(more=fields.replace("L.", "Resource_List.")).replace("n1/0*4", exec_host)
    has(read(line).job, cpus=cpus, nodes=1, hosts="n1")


@pytest.mark.parametrize(
    ("effective", "cpus", "gpus"),
    [
        ("select[ngpus>0] affinity[core(3)*1]", 12, None),
        ("affinity[thread(2,same=core)*2:cpubind=core]", 16, None),
        ("rusage[mem=8.00:ngpus_physical=2.00]", 4, 4),
        ("rusage[ngpus_physical=2.00/task]", 4, 8),
    ],
)
def test_what_an_lsf_job_of_four_tasks_on_two_hosts_held(effective, cpus, gpus):
    has(read(samples.lsf(effective=effective)).job, cpus=cpus, gpus=gpus)


@pytest.mark.parametrize(
    ("fields", "cpus"),
    [({"TotalTasksRequested": 12}, 12), ({"TasksPerNodeRequested": 8, "NodeCount": 3}, 24)],
)
def test_a_loadleveler_step_without_a_count_of_tasks_has_those_that_it_asked_for(fields, cpus):
    more = "".join(f"<LL_Step{name}>{n}</LL_Step{name}>" for name, n in fields.items())
    steps = samples.loadleveler(1, more).replace(">4<", ">0<") + samples.loadleveler(2, more)
    assert [job["cpus"] for job in read(f"<History>{steps}</History>").jobs] == [cpus, 4]


def test_a_usage_record_may_give_cores_and_gpus_as_resources():
    given = '<Resource description="RequestCpus">8</Resource><GPUs metric="max">2</GPUs>'
    has(read(samples.ogf_ur().replace("<Processors>4</Processors>", given)).job, cpus=8, gpus=2)


@pytest.mark.parametrize(
    "name", [name for name in FILES if not name.startswith(("sacct", "jobcomp", "jsonl", "csv"))]
)
def test_comments_and_prompts_around_and_between_records_cost_none(name):
    opening, record, closing = FILES[name]
    first, second = (opening + record(n) + closing for n in (1, 2))
    reading = read("# saved\n" * 30 + first + ASIDES + second + "# done\n")
    assert (reading.upload.format.name, numbers(reading.jobs), reading.reasons) == (
        name,
        [1, 2],
        [],
    )


def test_prompts_between_json_arrays_cost_no_ad():
    first, second = (f"[\n{samples.htcondor_json(n, indent=2)}]\n" for n in (1, 2))
    reading = read(f"# [saved]\n{first}{ASIDES}{second}")
    assert (numbers(reading.jobs), reading.reasons) == ([1, 2], [])


@pytest.mark.parametrize("size", [1, 7, 350, 5000])
def test_asides_are_blanked_wherever_the_pieces_end(size):
    kept = f'["{"# " * 400}"]\n'
    text = f"{kept}{ASIDES}#{'x' * 800}\n{kept}$ "
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    assert "".join(blank_asides(pieces)) == kept + "\n" * 4 + kept
