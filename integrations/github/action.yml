name: Gyre monitor
description: Follows the jobs that this run sent to a Gyre farm, and reports them as a check run. Needs gyre on the PATH.
inputs:
  server:
    description: The farm's address
    required: true
  token:
    description: The farm's token
    default: ''
  github-token:
    description: "Needs the permissions `actions: read` and `checks: write`"
    default: ${{ github.token }}
  timeout-minutes:
    description: When to cancel the farm's work and fail. Keep it under the job's own limit
    default: '355'
  polling-interval-seconds:
    description: How often to ask GitHub about the run's other jobs
    default: '30'
  allow-no-jobs:
    description: Pass if the run sent no jobs
    default: 'false'
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        exec gyre monitor \
          --max-wait-minutes "$TIMEOUT" \
          --polling-interval-seconds "$INTERVAL" \
          --allow-no-helix-jobs "$ALLOW_NO_JOBS"
      env:
        GYRE_SERVER: ${{ inputs.server }}
        GYRE_TOKEN: ${{ inputs.token }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        TIMEOUT: ${{ inputs.timeout-minutes }}
        INTERVAL: ${{ inputs.polling-interval-seconds }}
        ALLOW_NO_JOBS: ${{ inputs.allow-no-jobs }}
