"""A web server for the tests. It logs each path, and some paths make it misbehave."""

import os
import signal
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        print(f"\x1b[32mserved\x1b[0m {self.path}", flush=True)
        if self.path == "/flood":
            print("noise\n" * 100_000 + "the flood is over", flush=True)
        elif self.path.startswith("/jobs"):
            lines = [f"did job {job}" for job in range(100)]
            lines[50:50] = ["KeyError: 'price'"] if self.path == "/jobs/bad" else []
            print("\n".join(lines), flush=True)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()
        if self.path == "/late":
            print("an error after the answer", flush=True)
        elif self.path == "/die":
            print("out of luck", flush=True)
            os._exit(3)

    def log_message(self, format: str, *args: object) -> None:
        pass


signal.signal(signal.SIGHUP, lambda *_: print("reloaded", flush=True))
signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
TCPServer.allow_reuse_address = True
server = TCPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
print("listening", flush=True)
server.serve_forever()
