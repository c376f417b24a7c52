"""Marks for single parameters of a test."""

import pytest


def thorough(value):
    """A slow case that runs only with --thorough."""
    return pytest.param(value, marks=pytest.mark.thorough)
