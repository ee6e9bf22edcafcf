"""VOMS's fully qualified attribute names, such as /cms/Role=production."""

from fnmatch import fnmatchcase

from pipeline.classad.values import fold


def _group_and_role(fqan: str) -> tuple[str, str]:
    group, _, role = fold(fqan).strip().partition("/capability=")[0].partition("/role=")
    return group.rstrip("/"), "" if role == "null" else role


def covers(pattern: str, fqan: str) -> bool:
    """Both may have a prefix such as VOMS:. In the pattern * stands for anything."""
    pairs = zip(_group_and_role(fqan), _group_and_role(pattern), strict=True)
    return all(
        fnmatchcase(text, wanted.replace("[", "[[]").replace("?", "[?]"))
        if "*" in wanted
        else text == wanted
        for text, wanted in pairs
    )
