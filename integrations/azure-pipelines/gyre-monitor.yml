# A job that follows the farm's work for its stage and publishes the results. docs/ci.md explains it.
# The parameters that Helix's helix-job-monitor.yml also has mean the same here.
# Defaults are quoted because the schema of Azure Pipelines takes every scalar for a string.
parameters:
  - name: helixBaseUri
    type: string
    default: $(GYRE_SERVER)
  - name: helixAccessToken
    type: string
    default: $(GYRE_TOKEN)
  - name: pollingIntervalSeconds
    type: number
    default: '30'
  - name: timeoutInMinutes
    type: number
    default: '360'
  - name: useFullyQualifiedTestName
    type: boolean
    default: 'false'
  - name: allowNoHelixJobs
    type: boolean
    default: 'false'
  - name: failWorkItemsWithFailedTests
    type: boolean
    default: 'true'
  - name: testResultAttachmentMode
    type: string
    default: Failed
    values: [Failed, All, None]
  - name: dependsOn
    type: object
    default: []
  - name: condition
    type: string
    default: not(canceled())
  - name: continueOnError
    type: boolean
    default: 'false'
  # By default, the pipeline's own.
  - name: pool
    type: object
    default: ''
  # A bash script that puts `gyre` on the PATH, if the pool's machines lack it.
  - name: install
    type: string
    default: ''

jobs:
  - job: HelixJobMonitor
    displayName: Gyre monitor
    dependsOn: ${{ parameters.dependsOn }}
    condition: ${{ parameters.condition }}
    continueOnError: ${{ parameters.continueOnError }}
    timeoutInMinutes: ${{ parameters.timeoutInMinutes }}
    ${{ if parameters.pool }}:
      pool: ${{ parameters.pool }}
    steps:
      - checkout: none
      - ${{ if parameters.install }}:
          - bash: ${{ parameters.install }}
            displayName: Install Gyre
      # The monitor times out before its job does, so that it can cancel the farm's work.
      - bash: |
          exec gyre monitor \
            --max-wait-minutes "$((TIMEOUT > 10 ? TIMEOUT - 5 : (TIMEOUT > 0 ? (TIMEOUT + 1) / 2 : 525600)))" \
            --polling-interval-seconds "$INTERVAL" \
            --allow-no-helix-jobs "$ALLOW_NO_JOBS" \
            --fail-on-failed-tests "$FAIL_ON_TESTS" \
            --test-result-attachment-mode "$ATTACHMENTS" \
            --use-fully-qualified-test-name "$FULL_NAMES"
        displayName: Follow the farm's jobs
        env:
          SYSTEM_ACCESSTOKEN: $(System.AccessToken)
          GYRE_SERVER: ${{ parameters.helixBaseUri }}
          HELIX_ACCESSTOKEN: ${{ parameters.helixAccessToken }}
          TIMEOUT: ${{ parameters.timeoutInMinutes }}
          INTERVAL: ${{ parameters.pollingIntervalSeconds }}
          ALLOW_NO_JOBS: ${{ parameters.allowNoHelixJobs }}
          FAIL_ON_TESTS: ${{ parameters.failWorkItemsWithFailedTests }}
          ATTACHMENTS: ${{ parameters.testResultAttachmentMode }}
          FULL_NAMES: ${{ parameters.useFullyQualifiedTestName }}
