name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        stage: [release, asan, tsan, lint]
    runs-on: ubuntu-24.04
    # The guest runs under software emulation, so the container needs no device and no privilege.
    container: debian:12
    timeout-minutes: 60
    env:
      VERBSTORM_CACHE: /var/cache/verbstorm
      CCACHE_DIR: /var/cache/ccache
    steps:
      - name: Install what the checkout and the caches need
        run: apt-get -q update && apt-get -qy install --no-install-recommends ca-certificates git zstd

      - uses: actions/checkout@v4

      - name: Trust the checkout, which belongs to the runner's user
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - name: Cache the guest
        uses: actions/cache@v4
        with:
          path: /var/cache/verbstorm
          key: guest-${{ hashFiles('sim/host/share/guest-setup') }}

      - name: Cache the compiler's output
        uses: actions/cache@v4
        with:
          path: /var/cache/ccache
          key: ccache-${{ matrix.stage }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.stage }}-

      - run: ci/test ${{ matrix.stage }}

      - name: Upload the reports
        if: ${{ !cancelled() && matrix.stage != 'lint' }}
        uses: actions/upload-artifact@v4
        with:
          name: reports-${{ matrix.stage }}
          path: |
            build/${{ matrix.stage }}/junit.xml
            build/${{ matrix.stage }}/Testing/Temporary/LastTest.log
            build/${{ matrix.stage }}/guest-tests
            build/${{ matrix.stage }}/**/out
