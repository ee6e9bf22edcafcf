import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ranking.ldif import GLUE1, GLUE2, LONG
from tests.ranking.rig import Rig, read


@pytest.fixture
def rig(store):
    return Rig(store)


async def test_a_vo_gets_its_own_view_and_any_other_job_the_ces_figures(rig):
    assert await rig.load(GLUE1) == []
    assert rig.ranks() == rig.ranks(vo="atlas") == {"lone": -60, LONG: -300}
    assert (rig.ranks(vo="cms"), rig.ranks(vo="lhcb")) == ({LONG: -900}, {LONG: -10})
    assert rig.ranks(vo="alice") == rig.ranks(vo="/cms/Role=banned") == {}


async def test_one_sub_cluster_must_meet_all_the_requirements(rig):
    await rig.load(GLUE1)
    memory = "other.GlueHostMainMemoryRAMSize > 4096"
    software = 'Member("MPICH", other.GlueHostApplicationSoftwareRunTimeEnvironment)'
    assert rig.ranks(f"Requirements = {memory};") == rig.ranks(f"Requirements = {software};")
    assert list(rig.ranks(f"Requirements = {memory};")) == [LONG]
    assert rig.ranks(f"Requirements = {memory} && {software};") == {}


async def test_close_storage_can_be_matched(rig):
    bind = "dn: GlueCESEBindSEUniqueID=se,o=grid\nobjectClass: GlueCESEBind\n"
    await rig.load(f"{GLUE1}\n{bind}GlueCESEBindSEUniqueID: se\nGlueCESEBindCEUniqueID: lone\n")
    jdl = 'Requirements = anyMatch(other.storage.CloseSEs, target.name == "se");'
    assert list(rig.ranks(jdl)) == ["lone"]


async def test_a_glue_2_share_answers_to_the_names_and_units_of_both_versions(rig):
    assert await rig.load(GLUE2) == []
    jdl = """CpuNumber = 128; Requirements = other.GlueCEPolicyMaxWallClockTime == 120
        && other.GLUE2ComputingShareMaxWallTime == 7200
        && other.GlueHostMainMemoryRAMSize == 8192;"""
    assert (rig.ranks(jdl, "cms"), rig.ranks(jdl, "atlas")) == ({"arc/grid": -120}, {})


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + GLUE1.replace("\n", "\r\n"),
        f"Our BDII\n# LDIF\nversion: 1\n{GLUE1}\nsearch: 2\nresult: 0 Success\n",
        GLUE1.replace("\n\n", "\n"),
        GLUE1.replace("\n\n", "\n  \n\n"),
        GLUE1.rstrip(),
        GLUE1.replace("\n", " \n"),
        re.sub(r"(?m)^\w+:", lambda name: name[0].lower(), GLUE1),
        GLUE1.replace("GlueCEUniqueID: lone", "GlueCEUniqueID:: bG9uZQ=="),
        f"{GLUE1.replace(': 60', ': 61')}\n{GLUE1}",
    ],
    ids=[
        "windows",
        "ldapsearch",
        "no gaps",
        "wide gaps",
        "no end",
        "spaces",
        "lower",
        "base64",
        "twice",
    ],
)
async def test_a_file_as_people_save_it_gives_the_same_ranks(rig, saved):
    assert await rig.load(saved) == []
    assert (rig.ranks(), rig.ranks(vo="cms")) == ({"lone": -60, LONG: -300}, {LONG: -900})


async def test_a_bad_line_costs_only_its_entry(rig):
    [rejection] = await rig.load(GLUE1.replace("DENY:/cms", "DENY:\n/cms"))
    assert rejection.startswith("37: expected Name: value")
    assert rig.ranks() == {"lone": -60}


async def test_a_file_cut_short_gives_no_half_ce(rig):
    [rejection] = await rig.load(GLUE1[: GLUE1.rindex("0\nGlueCEAccess")])
    assert "ends in the middle" in rejection
    assert rig.ranks() == {LONG: -300}


async def test_a_search_that_hit_a_limit_is_reported():
    events, rejected = await read(f"{GLUE1}\nsearch: 2\nresult: 4 Size limit exceeded\n")
    assert len(events) == 2
    assert "4 Size limit exceeded" in rejected[0]


async def test_a_url_in_a_value_is_not_followed(tmp_path):
    (tmp_path / "text").write_text("private")
    events, _ = await read(f"{GLUE1}GlueCEName:< file://{tmp_path}/text\n")
    assert "private" not in repr(events)


@given(st.integers(0, len(GLUE1 + GLUE2)), st.integers(0, 40), st.binary(max_size=4))
async def test_damage_anywhere_gives_ces_or_a_reason(at, length, junk):
    whole = f"{GLUE1}\n{GLUE2}".encode()
    events, rejected = await read(whole[:at] + junk + whole[at + length :])
    assert len(events) >= 2 or rejected


FOLDED = f"dn: GlueCEUniqueID=ce,o=grid\nobjectClass: GlueCE\nGlueCEName: {'q' * 64}\n ueue\n"


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace("\n\n", "\n# note\nann@ui:~$ ldapsearch -x\n"),
        lambda text: "".join(f"    {line}" for line in text.splitlines(keepends=True)),
        lambda text: text.replace("\n ueue", "\nueue"),
        lambda text: text.replace("\n ", "\n\t").replace(": ", ":\t"),
    ],
)
async def test_pasted_ldif_gives_the_same_ces(paste):
    text = f"{FOLDED}\n{GLUE1}"
    assert await read(paste(text)) == await read(text)
