import json
import os
import unittest
from urllib.request import urlopen

NOTES = f"http://127.0.0.1:{os.environ['PROXY_PORT']}/notes"


class NotesThroughTheProxy(unittest.TestCase):
    def test_nginx_serves_what_the_migration_wrote(self):
        with urlopen(NOTES) as response:
            assert response.headers["Server"].startswith("nginx")
            assert json.load(response)[0] == "written by the migration"

    def test_a_posted_note_is_stored(self):
        note = "it's kept as written, é and all"
        with urlopen(NOTES, data=note.encode()) as response:
            assert response.status == 201
        with urlopen(NOTES) as response:
            assert json.load(response)[-1] == note
