import subprocess
import sys

import pytest

from pipeline.classad.evaluate import evaluate
from pipeline.classad.tree import AttributeRef
from pipeline.classad.unparse import unparse
from pipeline.ranking.jdl.parser import parse_jdl
from streams.errors import BadInput
from testbed.sites import ROOT, public_data

CLEAN = (
    'VirtualOrganisation = "cms";\nCpuNumber = 4;\nRequirements = other.a > 1;\nRank = other.b;\n'
)


def meaning(job):
    return job.vo, job.cpus, [clause.text for clause in job.clauses], unparse(job.rank)


def attribute(job, name):
    return evaluate(AttributeRef(name), job.ad)


@pytest.mark.parametrize(
    "text",
    [
        f"[\n{CLEAN}]",
        f"[{CLEAN}];\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " # note\r"),
        CLEAN.replace("\n", " // it's \"so\n\n"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.rstrip(";\n"),
        CLEAN.replace("Rank", "RANK").replace("CpuNumber", "nodenumber"),
        CLEAN.replace("sation", "zation"),
        CLEAN.replace("4", '"4"'),
        CLEAN.replace('"cms"', "cms"),
        CLEAN.replace('"cms"', "'cms'"),
        CLEAN + 'Executable = /bin/ls; Arguments = -l --all x;\nIn = {a.sh, gsiftp://h/x, "y"};',
    ],
)
def test_a_jdl_as_people_type_it_means_the_same(text):
    assert list(map(meaning, parse_jdl(text))) == list(map(meaning, parse_jdl(CLEAN)))


def test_unquoted_strings_keep_their_text_and_expressions_stay_expressions():
    (job,) = parse_jdl("VirtualOrganisation = vo.a-b.org; Run = /bin/ls -l; Twice = 2 * 3;")
    assert (job.vo, attribute(job, "Run"), attribute(job, "Twice")) == (
        "vo.a-b.org",
        "/bin/ls -l",
        6,
    )


@pytest.mark.parametrize(
    "text",
    [
        "Retry = 3 Rank=1;",
        "Retry = 3\nRank = 1;",
        "Least = 2 +;",
        "A = 1, Rank=2;",
        "Rank = other.a b;",
    ],
)
def test_a_slip_is_not_taken_for_an_unquoted_string(text):
    with pytest.raises(BadInput, match="line 1, column"):
        parse_jdl(text)


@pytest.mark.parametrize("text", ["CpuNumber = 0", 'CpuNumber = "x"', "FuzzyRank = 3", "Nodes = 1"])
def test_a_senseless_setting_is_refused_with_its_line(text):
    with pytest.raises(BadInput, match=text.split()[0]) as caught:
        parse_jdl(f"a = 1;\n{text};")
    assert caught.value.line == 2


def test_the_callers_vo_replaces_the_jdls():
    (job,) = parse_jdl(CLEAN + 'VOMS_FQAN = "/cms/Role=pilot";', vo="/atlas/Role=production")
    assert (job.vo, job.fqans) == ("atlas", ("/atlas/Role=production",))


@pytest.mark.parametrize(
    ("text", "wall_s"),
    [
        ("WallTimeSeconds = 90;", 90),
        ("Requirements = other.a && other.GlueCEPolicyMaxWallClockTime >= 2 * 60;", 7200),
        ("Requirements = 10 < target.GlueCEPolicyMaxWallClockTime;", 600),
        ("Requirements = other.GlueCEPolicyMaxWallClockTime < 10;", None),
    ],
)
def test_the_time_limit_is_given_or_read_from_the_queue_asked_for(text, wall_s):
    assert parse_jdl(text)[0].wall_s == wall_s


def test_nodes_inherit_what_they_do_not_set():
    first, second = parse_jdl(
        'Type = "Collection"; VirtualOrganisation = "cms"; Rank = Bonus; Bonus = 1; Files = {"f"};'
        'Nodes = { [ NodeName = "a"; Bonus = 2; Files = root.Files[0] ], [ CpuNumber = 8 ] };'
    )
    assert [(job.name, job.vo, job.cpus) for job in (first, second)] == [
        ("a", "cms", 1),
        ("Node_1", "cms", 8),
    ]
    assert [attribute(first, "Rank"), attribute(second, "Rank")] == [2, 1]
    assert attribute(first, "Files") == "f"


def test_a_dags_nodes_are_jobs():
    text = 'Type = "dag"; Nodes = [ a = [ Description = [ CpuNumber = 2 ] ]; Dependencies = {} ];'
    assert [(job.name, job.cpus) for job in parse_jdl(text)] == [("a", 2)]


def test_a_node_in_a_file_is_read_only_where_the_caller_allows():
    text = 'Nodes = { [ File = "one.jdl" ] };'
    assert parse_jdl(text, include={"one.jdl": CLEAN}.get)[0].cpus == 4
    with pytest.raises(BadInput, match=r"one\.jdl"):
        parse_jdl(text)
    with pytest.raises(BadInput, match="itself a collection"):
        parse_jdl(text, include=lambda name: text)


@pytest.mark.parametrize(
    ("parameters", "values"),
    [
        ("3", ["0", "1", "2"]),
        ("6; ParameterStart = 1; ParameterStep = 2", ["1", "3", "5"]),
        ('{red, 2, "a b"}', ["red", "2", "a b"]),
    ],
)
def test_a_parametric_job_has_a_node_for_each_parameter(parameters, values):
    jobs = parse_jdl(f'JobType = "Parametric"; Parameters = {parameters}; Out = {{"o_PARAM_"}};')
    assert [attribute(job, "Out") for job in jobs] == [(f"o{value}",) for value in values]


@pytest.mark.parametrize(
    "rest", ["1000000000", f'5000; a = "{"x" * 100_000}"'], ids=["many", "big"]
)
def test_a_job_that_expands_too_far_is_refused(rest):
    with pytest.raises(BadInput, match="split it"):
        parse_jdl(f'JobType = "Parametric"; Parameters = {rest};')


def test_real_jdl_files_load_or_are_refused_for_a_true_reason():
    outcomes = {}
    folder = public_data("ranking/jdl")
    for path in folder.iterdir():
        try:
            jobs = parse_jdl(path.read_text(), include=lambda name: (folder / name).read_text())
            outcomes[path.stem] = [job.name for job in jobs]
        except BadInput as error:
            outcomes[path.stem] = str(error)
    assert len(outcomes) == 19
    assert {name: outcome for name, outcome in outcomes.items() if outcome != [""]} == {
        "ctb-regression-27797": ["Node_test", "Node_2"],
        "ctb-regression-34508": (
            "cannot read the node's file 'data/example.jdl': No such file or directory"
        ),
        "jlite-collection": ["node1", "node2", "node3"],
        "jlite-parametric": ["Node_0", "Node_2", "Node_4"],
    }


def test_the_default_job_does_not_load_the_parser():
    code = (
        "import sys, pipeline.ranking.jdl.parser as j; j.default_job('cms');"
        " print('lark' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"


DIRAC = """\
Executable = dirac-jobexec;
Arguments = job.xml -o LogLevel=INFO -p Out=%(Out)s;
InputData = %(Data)s;
JobName = Run_%n;
Site = LCG.A.org, LCG.B.org;
StdError = ;
OutputSandbox = { std.out, LFN:/vo/a.log, };
Parameters = 2;
Parameters.Out = {"a;b", c};
Parameters.Data = { {/vo/1, /vo/2}, {/vo/3} };
"""


def test_diracs_jobs_that_match_alike_are_ranked_as_one():
    (job,) = parse_jdl(DIRAC + "NumberOfProcessors = 4;")
    assert (job.cpus, attribute(job, "StdError")) == (4, "")
    assert attribute(job, "OutputSandbox")[1] == "LFN:/vo/a.log"


@pytest.mark.parametrize(
    ("more", "cpus"),
    [
        ("Parameters.N = {4, 16}; NumberOfProcessors = %(N)s;", [4, 16]),
        ('ParameterStart = 2; ParameterFactor = 3; ParameterStep = 1; CpuNumber = "%s";', [2, 7]),
        ("ParameterStart.N = 3; ParameterStep.N = 2; N = %(N)s; CpuNumber = 2 * N;", [6, 10]),
        ("Parameters.N = {4, 16}; CpuNumber = %(N)s + 1;", [5, 17]),
    ],
)
def test_diracs_jobs_are_ranked_apart_where_a_parameter_matters(more, cpus):
    jobs = parse_jdl(DIRAC + more)
    assert [job.cpus for job in jobs] == cpus
    assert attribute(jobs[0], "Arguments") == "job.xml -o LogLevel=INFO -p Out=a;b"
    assert attribute(jobs[1], "JobName") == "Run_1"


def test_a_sequence_of_another_length_is_refused_with_its_line():
    with pytest.raises(BadInput, match="has 3 items for 2 jobs") as caught:
        parse_jdl(DIRAC + "Parameters.N = {1, 2, 3}; CpuNumber = %(N)s;")
    assert caught.value.line == 11
