"""Texts that are not a kernel's whole listing are refused, and deletions are not."""

from harness.listing import Listing
from harness.rig import PROGRAMS


def opened(sim):
    sim.cli("open", PROGRAMS / "calls.cubin")
    return sim.run("disasm", "plugin"), sim.run("disasm", "table")


def refused(sim, kernel, text, *flags):
    edit = ["edit", kernel, "--file", "-", *flags]
    return sim.refused("bad_format", *edit, input=text.encode(), stderr=None)


def up_to(text, mark):
    return text[: text.index(mark)]


def test_a_listing_that_was_cut_off_is_refused_even_with_force(sim):
    plugin, table = opened(sim)
    assert "stops at +0x50" in refused(sim, "plugin", up_to(plugin, "/*0060*/"), "--force")
    assert "stops at +0xc0" in refused(sim, "table", up_to(table, "/*00d0*/"))
    assert "no instruction" in refused(sim, "plugin", "")
    assert "no instruction" in refused(sim, "plugin", up_to(plugin, "/*0000*/"))
    assert "cut off" in refused(sim, "plugin", up_to(plugin, "0 ;\n/*0050*/"))

    # After the kernel's own EXIT comes a function that it calls.
    body = up_to(plugin, ".L4:")
    assert "lines from +0x140 on" in refused(sim, "plugin", body)
    assert "stops at +0x130" in refused(sim, "plugin", body.replace(".L4", "0x140"))
    guarded = up_to(table, "/*0020*/") + "@P0 EXIT ;\n"
    assert "run on past it" in refused(sim, "table", guarded)
    assert sim.cli("patches")["patches"] == []
    assert sim.run("disasm", "plugin") == plugin


def test_a_listing_of_another_kernel_needs_force(sim):
    plugin, table = opened(sim)
    assert "of table, not of plugin" in refused(sim, "plugin", table)
    bare = plugin.split("\n", 1)[1]
    for heading in ["\t\tFunction : _Z5otherv\r\n", ".text._Z5otherv:\n"]:
        assert "of _Z5otherv, not of plugin" in refused(sim, "plugin", heading + bare)
    for text, flags in [(bare, []), ("// table, 10 registers\n" + bare, ["--force"])]:
        assert sim.cli("edit", "plugin", "--file", "-", *flags, input=text.encode())["diff"] == []


def test_lines_are_deleted_on_purpose_unless_a_thread_would_run_past_the_end(sim):
    plugin, _ = opened(sim)
    without_padding = up_to(plugin, ".L5:").encode()
    assert sim.cli("edit", "plugin", "--file", "-", input=without_padding)["diff"] == []
    last = ["write", "plugin+0x170", "--nop"]
    assert "past the end of the code" in sim.refused("unsafe", *last)

    listing = Listing(sim, "plugin")
    listing.lines[listing.find(r"^/\*0070") :] = ["EXIT"]
    listing.apply()
    texts = [line["text"] for line in sim.cli("disasm", "plugin")["instructions"]]
    assert texts[7:24] == ["NOP"] * 12 + ["EXIT"] + ["NOP"] * 4
    sim.cli("revert", "--all")
    assert sim.run("disasm", "plugin") == plugin
