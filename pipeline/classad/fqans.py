"""VOMS's fully qualified attribute names, such as /cms/Role=production."""

from pipeline.classad.values import fold


def _group_and_role(fqan: str) -> tuple[str, str]:
    group, _, role = fold(fqan).strip().partition("/capability=")[0].partition("/role=")
    return group.rstrip("/"), "" if role == "null" else role


def covers(pattern: str, fqan: str) -> bool:
    """Both may have a prefix such as VOMS:. In the pattern * stands for anything."""
    return all(map(_matches, _group_and_role(pattern), _group_and_role(fqan)))


def _matches(pattern: str, text: str) -> bool:
    """In linear time, which `fnmatch` does not keep to."""
    if "*" not in pattern:
        return text == pattern
    head, *middle, tail = pattern.split("*")
    start, stop = len(head), len(text) - len(tail)
    for piece in middle:
        if (found := text.find(piece, start, stop)) < 0:
            return False
        start = found + len(piece)
    return start <= stop and text.startswith(head) and text.endswith(tail)
