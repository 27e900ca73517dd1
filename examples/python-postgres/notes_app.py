"""A list of notes on $PORT, kept in the PostgreSQL database that the PG* variables name."""

import os
import subprocess
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer


def query(sql: str, **values: str) -> bytes:
    """Run SQL through psql, which spares the example a driver. psql quotes each :'name'."""
    command = ["psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]
    command += [f"--set={key}={value}" for key, value in {"ON_ERROR_STOP": "1", **values}.items()]
    return subprocess.check_output(command, input=sql.encode())


class Notes(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(HTTPStatus.OK, query("SELECT json_agg(body ORDER BY id) FROM notes"))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        note_id = query("INSERT INTO notes (body) VALUES (:'body') RETURNING id", body=body)
        self.answer(HTTPStatus.CREATED, note_id)

    def answer(self, status: HTTPStatus, json: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(json)))
        self.end_headers()
        self.wfile.write(json)


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Notes).serve_forever()
