"""A client of the socket."""

import json
import socket


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]
        self.name = error["data"]["name"]


class Client:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(90)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.lines = self.socket.makefile("rb")

    def daemon_pid(self):
        return self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)

    def send(self, message):
        data = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        self.socket.sendall(data)

    def receive(self):
        line = self.lines.readline()
        return json.loads(line) if line else None

    def exchange(self, message):
        self.send(message)
        return self.receive()

    def __call__(self, method, /, **params):
        reply = self.exchange(request(method, **params))
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def close(self):
        self.lines.close()
        self.socket.close()


def request(method, /, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
