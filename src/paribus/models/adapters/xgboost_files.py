"""XGBoost's own files, and the levels that they record from version 3.1 on."""

import json
from pathlib import Path
from typing import Any

from paribus.errors import InputError
from paribus.trees.readers import ubjson
from paribus.trees.readers.xgboost import decoded_levels

_COUNTS_BYTES = [3, 4]  # the version from which levels that are not ASCII are recorded whole


def load_xgboost(path: Path) -> Any:
    import xgboost

    content = path.read_bytes()
    booster = xgboost.Booster(model_file=bytearray(content))
    if "c" in (booster.feature_types or ()):
        _check_levels_are_readable(path, content, _saved(booster))
    best = booster.attr("best_iteration")
    if best is None or booster.attr("scikit_learn") is None:
        return booster
    # After early stopping, the scikit-learn wrapper that wrote the file ignored the later trees.
    kept = _saved(booster[: int(best) + 1])
    if "cats" in (whole := _ensemble(_saved(booster))):
        _ensemble(kept)["cats"] = whole["cats"]  # a slice forgets its levels
    return xgboost.Booster(model_file=bytearray(json.dumps(kept, ensure_ascii=False).encode()))


def recorded_levels(booster: Any) -> dict[int, list[Any]]:
    """By the position of the feature."""
    saved = _saved(booster)
    counts_bytes = saved["version"] >= _COUNTS_BYTES
    return {j: decoded_levels(one, counts_bytes) for j, one in enumerate(_encodings(saved))}


def _check_levels_are_readable(path: Path, content: bytes, loaded: dict[str, Any]) -> None:
    texts = (encoding["values"] for encoding in _encodings(loaded) if "offsets" in encoding)
    if all(0 <= byte < 128 for text in texts for byte in text):
        return
    is_binary = content.startswith(b"{L")
    written = ubjson.first(content, "version") if is_binary else json.loads(content)["version"]
    if (list(written) >= _COUNTS_BYTES) != (loaded["version"] >= _COUNTS_BYTES):
        raise InputError(
            f"{path} has levels that are not ASCII, which the installed XGBoost would misread. "
            f"Install XGBoost {written[0]}.{written[1]}, which wrote the file."
        )


def _encodings(saved: dict[str, Any]) -> list[dict[str, list[int]]]:
    return _ensemble(saved).get("cats", {}).get("enc", [])


def _saved(booster: Any) -> dict[str, Any]:
    return json.loads(booster.save_raw("json"))


def _ensemble(saved: dict[str, Any]) -> dict[str, Any]:
    booster = saved["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]
