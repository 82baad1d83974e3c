# A last job that follows the farm's work for this pipeline, and reports it as JUnit. docs/ci.md explains it.
# It needs gyre on the PATH, and GYRE_SERVER and GYRE_TOKEN among the project's variables.
gyre-monitor:
  stage: .post
  when: always
  interruptible: true
  timeout: 6h
  dependencies: []
  variables:
    GIT_STRATEGY: none
    GYRE_MAX_WAIT_MINUTES: "355"
    GYRE_ALLOW_NO_JOBS: "false"
  script:
    - gyre monitor --after-pipeline --max-wait-minutes "$GYRE_MAX_WAIT_MINUTES" --allow-no-helix-jobs "$GYRE_ALLOW_NO_JOBS"
  artifacts:
    when: always
    reports:
      junit: gyre-junit.xml
