"""Patching and profiling programs/torch_target.py."""

import struct


def hardsigmoid_edit(rig):
    """The arguments of a write after which PyTorch's hardsigmoid divides by 4, not by 6."""
    (kernel,) = rig.cli("kernels", "hardsigmoid", "--loaded")["kernels"]
    code = bytes.fromhex(rig.cli("read", kernel["address"])["bytes"])
    # Every FMUL gets the immediate form, with 0.25 as its second operand.
    arguments = []
    for offset in range(0, len(code), 16):
        low = int.from_bytes(code[offset : offset + 8], "little")
        if low & 0x1FF == 0x020:
            low = low & 0xFFFFF000 | 0x820 | int.from_bytes(struct.pack("<f", 0.25), "little") << 32
            high = int.from_bytes(code[offset + 8 : offset + 16], "little") & ~(1 << 27 | 15 << 58)
            new = low.to_bytes(8, "little") + high.to_bytes(8, "little")
            arguments += [f"{kernel['mangled']}+{offset:#x}", new.hex()]
    assert arguments
    return arguments


def profiled_steps(rig):
    """How many of the program's kernels its profiler records in three steps.

    That is before an attach, while it gets a patch and a probe, with those, and after the detach.
    """
    target = rig.torch_target()

    def change():
        assert rig.cli("attach", target.pid)["route"] == "agent"
        edit = hardsigmoid_edit(rig)
        rig.cli("write", *edit)
        rig.cli("probe", edit[0].partition("+")[0], "--count")

    def profile(changed, meanwhile=lambda: None):
        assert target.tell("profile") == "profiling"
        meanwhile()
        assert [target.tell("") != target.first_digest for _ in range(3)] == [changed] * 3
        return int(target.tell("count"))

    counts = {"before": profile(False), "attaching": profile(True, change)}
    counts["attached"] = profile(True)
    assert rig.cli("probes")["probes"][0]["hits"] and rig.state()["holds"] == 0
    rig.cli("detach", "--revert")
    return counts | {"after": profile(False)}
