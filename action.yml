name: rnncert
description: Check that recurrent neural networks are incrementally input-to-state stable.
branding:
  icon: check-circle
  color: blue

inputs:
  models:
    description: Model files or globs, one on each line. Leave empty to run the policy.
    default: ""
  input-range:
    description: LO:HI[,LO:HI...], in the units that the model files take.
    default: ""
  require:
    description: The weakest verdict that passes, proved or statistical.
    default: ""
  policy:
    description: The policy file, if it is not the nearest rnncert.toml or pyproject.toml.
    default: ""
  extras:
    description: Extras to install, such as torch or dask, separated by commas.
    default: ""
  working-directory:
    description: Where to run.
    default: "."
  report-directory:
    description: Where to write report.html, report.json, report.md and junit.xml.
    default: rnncert-report
  python-version:
    description: The Python that runs rnncert. The job's own Python is left alone.
    default: "3.12"

outputs:
  exit-code:
    description: 0 passed; 1 checked and did not pass; 2 could not check.
    value: ${{ steps.check.outputs.exit-code }}
  report-directory:
    description: The absolute path of the reports.
    value: ${{ steps.check.outputs.report-directory }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/rnncert"
        scripts="$RUNNER_TEMP/rnncert/bin"
        [ -d "$scripts" ] || scripts="$RUNNER_TEMP/rnncert/Scripts"
        "$scripts/python" -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        echo "rnncert=$scripts/rnncert" >> "$GITHUB_OUTPUT"

    # Inputs reach the script as variables, so that none of them is ever read as shell code.
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        RNNCERT: ${{ steps.install.outputs.rnncert }}
        MODELS: ${{ inputs.models }}
        INPUT_RANGE: ${{ inputs.input-range }}
        REQUIRE: ${{ inputs.require }}
        POLICY: ${{ inputs.policy }}
        REPORTS: ${{ inputs.report-directory }}
      run: |
        arguments=(--html "$REPORTS/report.html" --json "$REPORTS/report.json")
        arguments+=(--markdown "$REPORTS/report.md" --junit "$REPORTS/junit.xml")
        [ -z "$INPUT_RANGE" ] || arguments+=("--input-range=$INPUT_RANGE")
        [ -z "$REQUIRE" ] || arguments+=("--require=$REQUIRE")
        [ -z "$POLICY" ] || arguments+=("--policy=$POLICY")
        arguments+=(--)
        while IFS= read -r model; do
          [ -z "$model" ] || arguments+=("$model")
        done <<< "$MODELS"

        mkdir -p "$REPORTS"
        # Earlier reports must not stand in for those of a run that ends before it writes any.
        rm -f "$REPORTS"/{report.html,report.json,report.md,junit.xml}
        code=0
        "$RNNCERT" check "${arguments[@]}" || code=$?
        [ ! -f "$REPORTS/report.md" ] || cat "$REPORTS/report.md" >> "$GITHUB_STEP_SUMMARY"
        {
          echo "exit-code=$code"
          echo "report-directory=$(cd "$REPORTS" && { pwd -W 2> /dev/null || pwd; })"
        } >> "$GITHUB_OUTPUT"
        exit "$code"
