# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
name: Set up c2lab
description: Installs c2lab, which gives a job virtual machines with RDMA adapters
inputs:
  options:
    description: Options of 'c2lab prepare', such as --package, whose downloads are then cached
    default: ""
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/tools/lab/github-action" install'
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.install.outputs.archive }}
        key: ${{ steps.install.outputs.key }}
    - shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/tools/lab/github-action" prepare'
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.install.outputs.archive }}
        key: ${{ steps.install.outputs.key }}
