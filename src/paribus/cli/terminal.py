"""What the commands tell the shell: findings on stdout, progress and errors on stderr."""

import re
import shutil
import sys
import textwrap
from enum import IntEnum
from typing import TextIO


class ExitCode(IntEnum):
    GATE_FAILED = 1
    BAD_INPUT = 2
    CRASHED = 3
    INTERRUPTED = 130


def say(text: str = "") -> None:
    _print(text, sys.stdout)


def note(text: str) -> None:
    _print(text, sys.stderr)


def say_finding(question: str, answer: str) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    say(f"\n{question}")
    say(
        textwrap.fill(
            answer, width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )
    )


def _print(text: str, stream: TextIO) -> None:
    # A cell may hold escape codes, which a terminal would obey.
    shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
