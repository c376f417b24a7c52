"""The records of probes."""

from dataclasses import dataclass

from .connection import Connection, Json
from .errors import error_from


@dataclass(frozen=True)
class Record:
    patch: int
    block: tuple[int, ...]
    thread: tuple[int, ...]
    names: list[str | None]
    values: list[int | float | str | None]
    omitted: int
    kernel: str
    time_ns: int | None


class Trace:
    """An iterator on a connection of its own, so that other calls can go on meanwhile."""

    def __init__(self, socket: str, params: Json) -> None:
        self.dropped = 0
        self.end: str | None = None
        self._connection = Connection(socket, start=False)
        self._connection.send("probe.trace", params)

    def __iter__(self) -> "Trace":
        return self

    def __next__(self) -> Record:
        while not self.end:
            message = self._connection.receive()
            if message.get("method") == "probe.record":
                record = message["params"]
                return Record(
                    record["patch"],
                    tuple(record["block"]),
                    tuple(record["thread"]),
                    [item["name"] for item in record["values"]],
                    [item["value"] for item in record["values"]],
                    record["omitted"],
                    record["kernel"],
                    record["time_ns"],
                )
            if message.get("method") == "probe.dropped":
                self.dropped += message["params"]["dropped"]
            elif "id" in message:
                self.close()
                if "error" in message:
                    raise error_from(message["error"])
                self.end = message["result"]["end"]
        raise StopIteration

    def close(self) -> None:
        self.end = self.end or "closed"
        self._connection.close()

    def __enter__(self) -> "Trace":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
