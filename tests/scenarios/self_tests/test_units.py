"""Runs the cmocka programs, so that one command gives one count."""

import os
import subprocess

import pytest

from harness.rig import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "tests/unit").glob("test_*.c")))
def test_unit(name):
    env = os.environ | {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}
    assert subprocess.run([BUILD / "tests/unit" / name], env=env, timeout=600).returncode == 0


def test_agent_rules_under_thread_sanitizer():
    program = BUILD / "tests/unit/test_agent_rules_tsan"
    if not program.exists():
        pytest.skip("the compiler has no ThreadSanitizer")
    env = os.environ | {"TSAN_OPTIONS": "halt_on_error=1"}
    result = subprocess.run([program], env=env, capture_output=True, text=True, timeout=600)
    # Under a kernel that spreads mappings too widely, it ends before main().
    if result.returncode and not result.stdout:
        pytest.skip(f"ThreadSanitizer cannot run here: {result.stderr or result.returncode}")
    assert result.returncode == 0, result.stdout + result.stderr
