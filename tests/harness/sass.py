"""Compiled code as plain text, and how well the assembler gives it back."""

import collections
import json
import re
import struct
import subprocess
import tempfile

CONTROL_AT = 105


def functions(image):
    """The code of each function of a cubin."""
    (table,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    headers = [struct.unpack_from("<IIQQQQ", image, table + 64 * i) for i in range(count)]
    return [
        image[at : at + size] for _, kind, flags, _, at, size in headers if kind == 1 and flags & 4
    ]


def disassemble(arch, code):
    with tempfile.NamedTemporaryFile() as file:
        file.write(code)
        file.flush()
        command = ["nvdisasm", "-ndf", "-b", f"SM{arch}{'a' if arch >= 90 else ''}", file.name]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"/\*[0-9a-f]+\*/\s+(.*?)\s*;", listing)
    assert len(lines) == len(code) // 16
    return lines


def assemble(rig, text, *flags, arch="sm_90", **options):
    output = rig.cli("asm", "--arch", arch, *flags, input=text.encode(), stderr=None, **options)
    return output["instructions"]


def joined(entries):
    return bytes.fromhex("".join(entry["bytes"] for entry in entries))


def without_control(code):
    return [
        int.from_bytes(code[i : i + 16], "little") % (1 << CONTROL_AT)
        for i in range(0, len(code), 16)
    ]


def line_with(rig, kernel, part):
    (line,) = (
        i for i in rig.cli("disasm", kernel)["instructions"] if part in i["text"] + i["bytes"]
    )
    return line


def assert_round_trip(rig, kernel):
    """The kernel's listing assembles to its resident bytes."""
    words = rig.cli("asm", input=rig.run("disasm", kernel).encode())["instructions"]
    assert joined(words).hex() == rig.cli("read", kernel)["bytes"]


def form_of(text):
    text = re.sub(r"^@\S+ |\.reuse", "", text)
    text = re.sub(r"\b(U?R|U?P|B|SB)(\d+|Z|T)\b", r"\1", text)
    return re.sub(r"(?<![\w.])[-+]?(0x[0-9a-f]+|\d[\d.e+-]*|INF|[QS]NAN) ?", "#", text)


class Score:
    """Counts "exact", "twin" (other bits, but the same text), "refused" and "wrong"."""

    def __init__(self):
        self.counts = collections.Counter()
        self.forms = collections.defaultdict(set)
        self.examples = collections.defaultdict(collections.Counter)

    def add(self, rig, arch, code):
        lines = disassemble(arch, code)
        text = "\n".join(lines).encode()
        process = rig.start_cli("asm", "--arch", f"sm_{arch}", "--keep-going", "--json")
        entries = json.loads(process.communicate(text)[0])["instructions"]
        originals = [code[at : at + 16] for at in range(0, len(code), 16)]
        words = [
            bytes.fromhex(e.get("bytes", o.hex())) for e, o in zip(entries, originals, strict=True)
        ]
        again = disassemble(arch, b"".join(words))
        for line, entry, original, word, read in zip(
            lines, entries, originals, words, again, strict=True
        ):
            change = int.from_bytes(original, "little") ^ int.from_bytes(word, "little")
            change &= (1 << CONTROL_AT) - 1
            if "error" in entry:
                verdict, note = "refused", entry["error"].split(": ", 1)[1][:60]
            elif change:
                verdict = "twin" if read == line.replace(".reuse", "") else "wrong"
                note = f"bits {(change & -change).bit_length() - 1}..{change.bit_length() - 1}"
            else:
                verdict = "exact"
            form = form_of(line)
            self.counts[verdict] += 1
            self.forms[form].add(verdict)
            if verdict != "exact":
                self.examples[verdict][f"{form}  ({note})"] += 1

    def share(self, verdict):
        return self.counts[verdict] / self.counts.total()

    def share_of_forms(self):
        return sum(not v & {"refused", "wrong"} for v in self.forms.values()) / len(self.forms)
