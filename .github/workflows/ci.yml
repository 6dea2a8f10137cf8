name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.system }} ${{ matrix.stage }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: debian-12, container: 'debian:12', stage: release}
          - {system: debian-12, container: 'debian:12', stage: asan}
          - {system: debian-12, container: 'debian:12', stage: tsan}
          - {system: debian-12, container: 'debian:12', stage: lint}
          - {system: debian-13, container: 'debian:13', stage: release}
          - {system: ubuntu-24.04, container: '', stage: release}
    runs-on: ubuntu-24.04
    # The guest runs under software emulation, so a container needs no device and no privilege.
    container: ${{ matrix.container }}
    timeout-minutes: 60
    env:
      # Ubuntu's compiler fortifies by default, and so has warnings that a Debian machine cannot show.
      VERBSTORM_WERROR: ${{ matrix.container && 'ON' || 'OFF' }}
    steps:
      - name: Install what the checkout and the caches need, and trust a checkout that is the runner's user's
        if: matrix.container
        run: |
          apt-get -q update && apt-get -qy install --no-install-recommends ca-certificates git zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - uses: actions/checkout@v4

      - name: Cache the guest
        uses: actions/cache@v4
        with:
          path: ~/.cache/verbstorm
          key: guest-${{ matrix.system }}-${{ hashFiles('sim/guest/share/guest-setup', 'ci/symbolic-rdmacm') }}

      - name: Cache the compiler's output
        uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: ccache-${{ matrix.system }}-${{ matrix.stage }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.system }}-${{ matrix.stage }}-

      - run: ci/test ${{ matrix.stage }}

      - name: Upload the reports
        if: ${{ !cancelled() && matrix.stage != 'lint' }}
        uses: actions/upload-artifact@v4
        with:
          name: reports-${{ matrix.system }}-${{ matrix.stage }}
          path: |
            build/${{ matrix.stage }}/junit.xml
            build/${{ matrix.stage }}/Testing/Temporary/LastTest.log
            build/${{ matrix.stage }}/guest-tests
            build/${{ matrix.stage }}/**/out

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          run: |
            verbstorm run scenarios/connect/route-error.yaml --backend rxe --trace
