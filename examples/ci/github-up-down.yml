name: Smoke test in steps
on: push

jobs:
  smoke:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo tar -xf vendor/neo-harness-*.tar.gz -C /usr/local --strip-components=1
      - run: exec neo-harness up --ttl 30m
        id: up
      - run: exec neo-harness exec -- npm test
      - run: neo-harness logs
        if: failure() && steps.up.outcome == 'success'
      - run: neo-harness down
        if: always() && steps.up.outcome == 'success'
