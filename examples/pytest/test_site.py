from urllib.request import urlopen


def test_the_site_lists_its_files(stack):
    with urlopen(f"http://127.0.0.1:{stack['SITE_PORT']}/") as response:
        assert b"smoke.toml" in response.read()
