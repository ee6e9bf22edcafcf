import pytest

from testbed.sites import ROOT
from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import file_of, loadleveler, ogf_ur


def test_the_example_fills_every_field():
    first, second, blue_gene, removed = read((ROOT / "examples/loadleveler.xml").read_bytes()).jobs
    has(first, job_id="login1.1001.0", account="climate", queue="parallel", nodes=4, cpus=128)
    has(first, exit_code=0, energy_j=9.6 * 3_600_000, requested_wall_s=28_800, extra=None)
    has(second, name="ocean-spinup", user="user01", submitted_ms=1_772_438_400_000, energy_j=None)
    has(blue_gene, nodes=32, state="failed", exit_code=1, user="user02")
    assert blue_gene["extra"]["LL_StepBgJobId"] == "bg-77"
    has(removed, started_ms=None, nodes=None, extra=None)


def test_a_step_inherits_from_its_own_job_only_wherever_the_fields_stand():
    name = "<LL_JobName>{}</LL_JobName>".format
    jobs = [
        f"<Job>{name('before')}<Steps>{loadleveler(1)}{loadleveler(2, name('own'))}</Steps></Job>",
        f"<Job>{name('stepless')}</Job>",
        f"<Job>{loadleveler(3)}</Job>",
        f"<Job>{loadleveler(4)}<About>{name('after')}</About></Job>",
    ]
    found = read(f"<History>{''.join(jobs) * 300}</History>").jobs
    assert [job["name"] for job in found] == ["before", "own", None, "after"] * 300


def test_stray_text_between_fields_is_ignored():
    steps = (loadleveler(n, f"<LL_JobName>sim</LL_JobName>remark {n}") for n in range(1100))
    assert [job["name"] for job in read(f"<a>{''.join(steps)}</a>").jobs] == ["sim"] * 1100


def test_malformed_xml_keeps_the_records_before_it_and_names_its_line():
    reading = read(file_of("loadleveler").replace("<LL_StepID>3", "<LL_StepID>a & b;"))
    assert (reading.ids, reading.letters[0].origin) == (["1", "2"], "f:5")


def test_both_spellings_of_the_blue_gene_fields_are_read():
    more = "<LLStepBgJobId>x</LLStepBgJobId><LLStepBgSizAllocated>64</LLStepBgSizAllocated>"
    has(
        read(loadleveler(more=more)).job,
        nodes=64,
        extra={"LL_StepBgJobId": "x", "LL_StepBgSizeAllocated": "64"},
    )


def test_each_step_has_only_its_own_extra_fields():
    steps = [
        loadleveler(1, '<LL_A>"LL_B":null</LL_A>'),
        loadleveler(2, "<LL_B>b</LL_B><Other>c</Other>"),
    ]
    found = read(f"<a>{''.join(steps)}</a>").jobs
    assert [job["extra"] for job in found] == [{"LL_A": '"LL_B":null'}, {"LL_B": "b"}]


@pytest.mark.parametrize(
    "field",
    [
        "<LL_JobName>a&lt;/b&gt; &amp;lt; é</LL_JobName>",
        '<LL_JobName kind="x>y"><![CDATA[a</b> &lt; é]]></LL_JobName>',
        '<n:LL_JobName xmlns:n="urn:n">\n a&#60;/b<!-- c -->> &amp;lt; &#233;\n</n:LL_JobName>',
    ],
)
def test_xml_spellings_of_a_text(field):
    has(read(loadleveler(more=field)).job, name="a</b> &lt; é")


def test_a_default_namespace_and_a_declared_encoding_are_followed():
    step = loadleveler(more="<LL_JobName>é</LL_JobName>")
    text = f'<?xml version="1.0" encoding="ISO-8859-1"?><a xmlns="urn:ll">{step}</a>'
    has(read(text.encode("latin-1")).job, name="é", cpus=4)


@pytest.mark.parametrize(
    "record",
    [
        loadleveler(more="<LL_JobName>&inner;&outer;</LL_JobName>"),
        ogf_ur().replace("<Status>", "<JobName>&inner;&outer;</JobName><Status>"),
    ],
)
def test_entities_are_never_resolved(record, tmp_path):
    (tmp_path / "private").write_text("secret")
    entities = f'<!ENTITY inner "secret"><!ENTITY outer SYSTEM "{(tmp_path / "private").as_uri()}">'
    has(read(f"<!DOCTYPE a [{entities}]><a>{record}</a>").job, name="&inner;&outer;")


def test_a_step_without_an_id_is_rejected_with_its_line_and_its_xml():
    reading = read(file_of("loadleveler").replace("<LL_StepID>2</LL_StepID>", ""))
    assert (reading.ids, reading.reasons) == (["1", "3"], ["f:4: job_id: is required"])
    assert reading.letters[0].payload.startswith("<JobStep>")


@pytest.mark.parametrize("format_name", [None, "loadleveler"])
def test_the_binary_history_file_is_said_to_need_converting(format_name):
    assert "needs converting" in read(b"\0\0\0\x1c\0\0\x46\x51login1", format_name).reasons[0]


def test_a_usage_records_cpu_time_is_its_total_or_the_sum_of_its_parts():
    def cpu_s(**durations):
        fields = (f'<CpuDuration usageType="{k}">{v}</CpuDuration>' for k, v in durations.items())
        return read(ogf_ur().replace("<Status>", f"{''.join(fields)}<Status>")).job["cpu_s"]

    assert cpu_s(user="P1DT2H", system="PT0.5S") == 93_600.5
    assert cpu_s(all="PT10S", user="PT9S") == 10
    assert cpu_s() is None


def test_a_usage_record_of_a_running_job_is_passed_over():
    assert read(ogf_ur(status="started")).upload.passed_over.total() == 1
