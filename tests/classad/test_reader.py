import pytest

from pipeline.classad.evaluate import value_of
from pipeline.classad.reader import ParsedAd, read_ads
from pipeline.classad.values import Formula
from streams.errors import BadInput
from testbed.sites import public_data

LONG = 'Name = "a;b"\nCpus = -4\nLoad = 1.5E+00\nUp = TRUE\nTags = { "x","y" }\nStart = Cpus > 1\n'
ATTRIBUTES = {
    "name": "a;b",
    "cpus": -4,
    "load": 1.5,
    "up": True,
    "tags": ("x", "y"),
    "start": Formula("Cpus > 1"),
}
BRACKETED = "[\n" + LONG.replace("\n", ";\n") + "]"


def read(text, wanted=None):
    return list(read_ads(enumerate(text.splitlines(keepends=True), 1), wanted))


@pytest.mark.parametrize(
    "text",
    [
        f"{LONG}\n{LONG}\n",
        f"\n\n-- Schedd: s : <10.0.0.1:9618>\n{LONG}\n\n\n{LONG}\n".replace("\n", "\r\n"),
        f'{LONG}*** Offset = 0 Owner = "u"\n{LONG}*** Offset = 9\n',
        f"{BRACKETED}\n// note\n{BRACKETED}\n",
        f"{{\n{BRACKETED}\n,\n{BRACKETED}\n}}\n",
        (BRACKETED * 2).replace("\n", " "),
    ],
    ids=["long", "banner", "history", "bracketed", "list", "one line"],
)
def test_every_layout_gives_the_same_ads(text):
    assert [(repr(ad.attributes), ad.closed) for ad in read(text)] == [(repr(ATTRIBUTES), True)] * 2
    assert [ad.attributes for ad in read(text, {"cpus"})] == [{"cpus": -4}] * 2


def test_a_backslash_in_the_long_form_is_itself():
    (ad,) = read('Dir = "C:\\new\\"\nSaid = "a \\"b\\" c"\n')
    assert ad.attributes == {"dir": "C:\\new\\", "said": 'a "b" c'}


def test_a_nested_ad_stays_inside_its_attribute():
    (ad,) = read('[ a = [ b = "]"; c = 2 ]; d = a.c + 1 ]')
    assert value_of("d", ad.attributes) == 3


@pytest.mark.parametrize(
    "text", ["a = 1\nrubbish\nb = 2\n\nc = 3\n\n", "[a = 1;\nb = ]\n\n\n[c=3]"]
)
def test_a_bad_ad_is_reported_with_its_line_and_the_next_is_read(text):
    bad, good = read(text)
    assert isinstance(bad, BadInput)
    assert bad.line == 2
    assert good == ParsedAd(5, {"c": 3})


@pytest.mark.parametrize("text", [f"{LONG}\n" * 2, f"{BRACKETED}\n" * 2])
def test_a_file_cut_anywhere_never_gives_half_an_ad_as_whole(text):
    for cut in range(len(text)):
        whole = [ad.attributes for ad in read(text[:cut]) if isinstance(ad, ParsedAd) and ad.closed]
        assert whole == [ATTRIBUTES] * len(whole)
        assert whole or cut < len(text) / 2


def test_real_condor_status_output_reads_as_classad2_reads_it():
    classad2 = pytest.importorskip("classad2")
    text = public_data("ranking/condor/status-long.ads").read_text()
    ads = read(text)
    assert len(ads) == 8
    for ours, theirs in zip(ads, classad2.parseAds(text), strict=True):
        assert set(ours.attributes) == {name.lower() for name in theirs}
        for name in set(theirs) - {"DaemonShutdown"}:  # It reads the clock.
            expected = theirs.eval(name)
            assert value_of(name, ours.attributes) == (
                tuple(expected) if isinstance(expected, list) else expected
            )
