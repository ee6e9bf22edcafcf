"""Whether a CE's access rules admit a virtual organisation (VO)."""

from pipeline.classad.fqans import covers
from pipeline.classad.values import Value, fold


def vo_of(fqan: str) -> str:
    return fqan.strip("/").partition("/")[0]


def admits(rules: Value, vo: str, fqan: str) -> bool:
    """A rule must name the VO or cover the FQAN, and none deny them. No rules admit everyone."""
    if rules is None or rules == ():
        return True
    admitted = False
    for rule in rules if isinstance(rules, tuple) else (rules,):
        if not isinstance(rule, str):
            continue
        *prefixes, subject = (word.strip() for word in fold(rule).split(":"))
        if not set(prefixes) <= {"deny", "vo", "voms", "fqan"}:
            continue
        if covers(subject, fqan if subject.startswith("/") else vo) or fold(rule) == "all":
            if "deny" in prefixes:
                return False
            admitted = True
    return admitted
