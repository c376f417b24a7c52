"""Runs the cmocka programs, so that one command gives one count."""

import os
import subprocess

import pytest

from harness.rig import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "tests/unit").glob("test_*.c")))
def test_unit(name):
    env = os.environ | {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}
    assert subprocess.run([BUILD / "tests/unit" / name], env=env, timeout=600).returncode == 0
