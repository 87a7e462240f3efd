"""Tests, intervals and scores on plain arrays."""
