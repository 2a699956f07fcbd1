name: fixarch
description: Audit, plan, publish or verify a container mirror on which every platform really runs.

inputs:
  command:
    description: publish, plan, audit, verify, export, import, merge, prune or rollback.
    default: publish
  config:
    description: The images.yaml. Empty for an audit of the references in args.
    default: images.yaml
  shard:
    description: Work on part I/N of the images, with I from 0.
    default: ""
  args:
    description: More arguments, one on each line. No shell reads them.
    default: ""
  binary:
    description: A fixarch program to use. Empty builds the one that this Action comes with.
    default: ""
  cache:
    description: '"true" keeps the lock and the cache between runs, in the cache of GitHub Actions.'
    default: "true"

outputs:
  digests:
    description: A JSON object of digests, by name on the mirror or, for an audit, by source.
    value: ${{ steps.run.outputs.digests }}
  changed:
    description: '"true" if the mirror was written to, or for a plan would be.'
    value: ${{ steps.run.outputs.changed }}
  report:
    description: The path of the JSON report. An HTML page and a SARIF file lie beside it.
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - id: build
      if: inputs.binary == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/build.sh"'
    - id: state
      if: inputs.cache == 'true'
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/state.sh" locate'
    - if: steps.state.outputs.restore == 'true'
      uses: actions/cache/restore@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        path: ${{ steps.state.outputs.dir }}
        key: ${{ steps.state.outputs.key }}
        restore-keys: ${{ steps.state.outputs.prefix }}
    - if: steps.state.outputs.restore == 'true'
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/state.sh" take'
    - id: run
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BINARY: ${{ inputs.binary }}
        STATE_DIR: ${{ steps.state.outputs.dir }}
      run: '"$GITHUB_ACTION_PATH/run.sh"'
    # A run that failed or was cancelled has still published some images.
    - if: always() && steps.state.outputs.dir != ''
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/state.sh" keep'
    - if: always() && steps.state.outputs.dir != ''
      uses: actions/cache/save@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        path: ${{ steps.state.outputs.dir }}
        key: ${{ steps.state.outputs.key }}
