"""A chart as PNG, SVG or PDF, through the JavaScript engine inside vl-convert."""

import json
import pickle
import subprocess
import sys
import warnings
from functools import cache

import vl_convert

from paribus.errors import InputError
from paribus.plots.theme import FOLLOWS_POINTER, FONT, Spec
from paribus.text import listing

_DRAW_APART = """
import pickle, resource, sys, vl_convert
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
function, spec, options = pickle.load(sys.stdin.buffer)
pickle.dump(getattr(vl_convert, function)(spec, **options), sys.stdout.buffer)
"""
_IN_NO_FONT = "\U0010fffd"
_LETTERS_A_SCRIPT = 128  # Unicode gives each script blocks of about this size


def picture(spec: Spec, ending: str, **options: float) -> str | bytes:
    function, still = f"vegalite_to_{ending}", _still(spec)
    if ending != "svg":  # whose viewer has its own fonts
        _warn_of_boxes(json.dumps(still, ensure_ascii=False))
    if (limit := _memory_limit()) is None:
        return getattr(vl_convert, function)(still, **options)
    # The engine reserves many gigabytes of addresses, and aborts the process if it cannot.
    request = pickle.dumps((function, still, options))
    run = subprocess.run(
        [sys.executable, "-P", "-c", _DRAW_APART], input=request, capture_output=True, check=False
    )
    if run.returncode:
        raise InputError(
            f"A chart cannot be drawn as {ending.upper()} under this process's memory limit of "
            f"{limit / 2**30:.3g} GB (ulimit -v or -d). End the path in .html, or lift the limit."
        )
    return pickle.loads(run.stdout)


def _memory_limit() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def _warn_of_boxes(text: str) -> None:
    letters = (letter for letter in sorted(set(text)) if letter.isalpha() and not letter.isascii())
    one_a_script = {ord(letter) // _LETTERS_A_SCRIPT: letter for letter in letters}
    boxes = [letter for letter in one_a_script.values() if _drawn(letter) == _drawn(_IN_NO_FONT)]
    if boxes:
        warnings.warn(
            f"No installed font has {listing(boxes, 3)}, so the picture shows boxes in their "
            "place. Install a font for that script, or save the chart as .html or .svg.",
            stacklevel=5,
        )


@cache
def _drawn(letter: str) -> bytes:
    text = f'<text y="16" font-size="16" font-family="{FONT}">{letter}</text>'
    return vl_convert.svg_to_png(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="24" height="24">{text}</svg>'
    )


def _still(node: object) -> object:
    """Without the layers that follow the pointer, which are unseen and the slowest to draw."""
    if isinstance(node, dict):
        return {key: value if key == "datasets" else _still(value) for key, value in node.items()}
    if not isinstance(node, list):
        return node
    return [
        _still(item)
        for item in node
        if not isinstance(item, dict) or item.get("description") != FOLLOWS_POINTER
    ]
