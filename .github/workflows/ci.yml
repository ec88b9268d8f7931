name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, image: "python:3.11-bookworm" }
          - { runner: ubuntu-24.04, image: "python:3.13-trixie" }
          - { runner: ubuntu-24.04-arm, image: "python:3.12-bookworm" }
    runs-on: ${{ matrix.runner }}
    # In a container the job is root, so set-up installs PoCL and Oclgrind by itself.
    container: ${{ matrix.image }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
