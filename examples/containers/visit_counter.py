"""Counts visits in PostgreSQL, and notes the count in Redis if that answers."""

import os
import socket
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer

VISIT = "INSERT INTO visits DEFAULT VALUES; SELECT count(*) FROM visits"


def count_visit() -> int:
    command = ["psql", os.environ["DATABASE_URL"], "-qAtc", VISIT]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def cache(count: int) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", int(os.environ["CACHE_PORT"])), 1) as redis:
            redis.sendall(f"SET visits {count}\r\n".encode())
            return redis.recv(16).startswith(b"+OK")
    except OSError:
        return False


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            count = count_visit()
            status, text = 200, f"{count} {'cached' if cache(count) else 'uncached'}"
        except subprocess.CalledProcessError:
            status, text = 503, "the database is down"
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
