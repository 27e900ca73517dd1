import os
import subprocess
import unittest
from http.client import HTTPConnection


def harness(*arguments):
    subprocess.run(["neo-harness", *arguments], check=True)


def visit():
    app = HTTPConnection("127.0.0.1", int(os.environ["APP_PORT"]), timeout=10)
    app.request("POST", "/")
    with app.getresponse() as response:
        return response.read().decode()


class Visits(unittest.TestCase):
    def setUp(self):
        self.count = int(visit().split()[0])

    def test_the_app_outlives_an_outage_of_its_database(self):
        harness("stop", "db")
        assert visit() == "the database is down"
        harness("start", "db")
        assert visit() == f"{self.count + 1} cached"

    def test_a_crash_of_the_database_loses_no_visit(self):
        harness("restart", "--kill", "db")
        assert visit() == f"{self.count + 1} cached"

    def test_the_app_does_not_wait_for_a_hanging_cache(self):
        harness("pause", "cache")
        assert visit() == f"{self.count + 1} uncached"
        harness("resume", "cache")
        assert visit() == f"{self.count + 2} cached"


if __name__ == "__main__":
    unittest.main()
