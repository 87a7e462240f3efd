"""XGBoost's own files, and the levels that they record from version 3.1 on."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any


def load_xgboost(path: Path) -> Any:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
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
    encodings = _ensemble(_saved(booster)).get("cats", {}).get("enc", [])
    return dict(enumerate(map(_decoded, encodings)))


def _saved(booster: Any) -> dict[str, Any]:
    return json.loads(booster.save_raw("json"))


def _ensemble(saved: dict[str, Any]) -> dict[str, Any]:
    booster = saved["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _decoded(encoding: dict[str, list[int]]) -> list[Any]:
    if "offsets" not in encoding:
        return encoding["values"]
    content = bytes(byte % 256 for byte in encoding["values"])
    # XGBoost counts characters but stores bytes, so with accents the last levels are cut off.
    text = content.decode(errors="ignore")
    return [text[start:end] for start, end in pairwise(encoding["offsets"]) if end <= len(text)]
