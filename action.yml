name: verbstorm
description: Install verbstorm, run your RDMA tests with it, and upload the report

inputs:
  run:
    description: Shell commands, which find verbstorm on PATH. Later steps of the job find it too.
    required: true
  report:
    description: What to upload afterwards, whether or not the commands passed.
    default: out
  report-name:
    description: The name of the uploaded artifact. Each job of a matrix needs its own.
    default: verbstorm-report

runs:
  using: composite
  steps:
    - name: Install packages
      id: setup
      shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/action" packages'

    - id: program
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.setup.outputs.prefix }}
        key: ${{ steps.setup.outputs.program-key }}

    - id: guest
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.setup.outputs.cache }}
        key: ${{ steps.setup.outputs.guest-key }}

    - name: Install verbstorm and prepare its guest
      shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/action" install'

    # Saved now, since a job that has a finding saves nothing at its end.
    - if: steps.program.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.setup.outputs.prefix }}
        key: ${{ steps.setup.outputs.program-key }}

    - if: steps.guest.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.setup.outputs.cache }}
        key: ${{ steps.setup.outputs.guest-key }}

    - name: Run
      shell: bash
      env:
        VERBSTORM_COMMANDS: ${{ inputs.run }}
      run: bash -eo pipefail -c "$VERBSTORM_COMMANDS"

    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.report-name }}
        path: ${{ inputs.report }}
        if-no-files-found: ignore
