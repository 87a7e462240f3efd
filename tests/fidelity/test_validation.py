"""The quick version of `python -m validation`."""

import subprocess
import sys
from pathlib import Path

import pytest

from validation import fidelity, fitted_models
from validation.claims import Claim
from validation.table import HEADER, line


def failures(claims):
    claims = list(claims)
    assert claims
    return [line(claim) for claim in claims if not claim.holds]


@pytest.mark.parametrize("case", fidelity.CORRECT + fidelity.FLAWED, ids=lambda case: case.name)
def test_simulated_claims_hold(case):
    assert not failures(fidelity.case_claims(case, quick=True))


def test_flags_on_a_real_model_repeat_on_other_rows():
    assert not failures(fitted_models.claims(quick=True))


def test_a_claim_that_fails_is_shown_to():
    assert "| 8.0% | at most 7% | **NO** |" in line(Claim("False alarms", "any", 0.08, most=0.07))


def test_the_command_prints_the_other_topics_and_they_hold():
    command = [sys.executable, "-m", "validation", "--quick", "weak_spots", "importance"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.startswith(HEADER)
    assert run.stdout.count("| yes |") > 10
