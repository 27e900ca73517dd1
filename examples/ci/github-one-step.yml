name: Smoke test
on: push

jobs:
  smoke:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo tar -xf vendor/neo-harness-*.tar.gz -C /usr/local --strip-components=1
      - run: exec neo-harness run --log-dir smoke/logs --junit smoke/junit.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: smoke
          path: smoke/
