import json
from urllib.request import urlopen


def notes(stack):
    with urlopen(stack["app"].url + "/notes") as response:
        return json.load(response)


def test_a_note_is_stored(stack):
    urlopen(stack["app"].url + "/notes", data=b"buy milk").close()
    assert "buy milk" in notes(stack)


def test_only_the_seed_is_there_after_a_reset(stack):
    stack["db"].reset()
    assert notes(stack) == ["written by the migration"]
