# Both jobs need gyre on the PATH.
name: CI
on: pull_request
jobs:
  send:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
      - run: gyre run --no-wait --cancel-superseded
        env:
          GYRE_SERVER: ${{ vars.GYRE_SERVER }}
          GYRE_TOKEN: ${{ secrets.GYRE_TOKEN }}
  monitor:
    runs-on: self-hosted
    permissions:
      actions: read
      checks: write
      contents: read
    steps:
      - uses: actions/checkout@v5
      - uses: ./integrations/github
        with:
          server: ${{ vars.GYRE_SERVER }}
          token: ${{ secrets.GYRE_TOKEN }}
