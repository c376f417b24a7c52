"""Finding something to patch in programs/torch_target.py."""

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
