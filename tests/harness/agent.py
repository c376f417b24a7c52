"""For the scenarios of the agent's route."""

import contextlib
from pathlib import Path

from .board import FIRST
from .rig import word

FILL_MORE = "_ZN6shapes9fill_moreEP5board"


def attach(rig, target, *flags):
    result = rig.cli("attach", target.pid, *flags)
    assert result["fast"] and not result["warnings"], result
    return target


def by_agent(rig, *command):
    """The result of a command that the agent must serve alone."""
    result = rig.cli(*command)
    assert result["route"] == "agent", result["warnings"]
    return result


def change_and_revert(rig, target, *flags):
    """Patches the kernel "once" through the agent, and checks the output at each step."""
    target.board.shows(FIRST)
    by_agent(rig, "write", rig.place("once", FIRST, *flags), word(FIRST + 1), *flags)
    target.board.shows(FIRST + 1)
    by_agent(rig, "revert", "--all", *flags)
    target.board.shows(FIRST)


def idle_target(rig):
    target = rig.target("idle", wait=False)
    assert target.tell("wait") == "ok"
    return target


def name_of(task):
    with contextlib.suppress(OSError):
        return (task / "comm").read_text()


def agent_threads(target):
    tasks = Path(f"/proc/{target.pid}/task").iterdir()
    return [task for task in tasks if name_of(task) == "cudalive-agent\n"]


def has_library(target, name):
    return name in Path(f"/proc/{target.pid}/maps").read_text()
