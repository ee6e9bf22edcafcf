"""What stands between the records of a saved session: prompts, comments and a tool's warnings."""

import re

PROMPT_CHARS = 300

_PLACE = r"[\w.-]+@[\w.-]+"
_FOLDER = r"(?:~|/(?!/))[^\s:|;,\"<>]*"
_PROMPTS = (
    r"\[[\w.@-]+[ :][^\]|;,]*\] ?[$#%>]",  # [ada@login1 runs]$
    rf"{_PLACE}(?::{_FOLDER}| [~/\w.-]+)? ?[$#%>]",  # ada@login1:~/runs$
    rf"[\w.-]+:{_FOLDER}(?: \w+)? ?[$#>]",  # login1:~ #
    r"-?bash-[\d.]+[$#]|(?:[A-Za-z][\w.-]*)?[$%]",  # login1%
)
_PROMPT = re.compile(rf"(?:\([\w.-]+\) )?(?:{'|'.join(_PROMPTS)})(?:\s|$)")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_WARNING = re.compile(r"[a-z_]+: (?:warning|debug\d?): ", re.IGNORECASE)


def is_prompt(line: str) -> bool:
    start = line[:PROMPT_CHARS]
    return bool(_PROMPT.match(_COLOUR.sub("", start) if "\x1b" in start else start))


def is_aside(line: str) -> bool:
    """Whether it is a comment, a code fence or a prompt."""
    return line[:PROMPT_CHARS].lstrip().startswith(("#", "//", "```")) or is_prompt(line)


def is_interjection(line: str) -> bool:
    """Whether it is a prompt or a tool's warning. An error is not passed over."""
    return is_prompt(line) or bool(_WARNING.match(line))


def is_chatter(line: str) -> bool:
    return is_aside(line) or is_interjection(line)
