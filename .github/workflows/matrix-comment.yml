# Posts for forks too, since workflow_run has a token that can write. In return it runs only the
# default branch's code, and takes the artifact as data: the report is rendered here afresh.
name: Matrix comment

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] nothing from the pull request is run
    workflows: [Matrix]
    types: [completed]

permissions: {}

# Two posters at once could each find no comment, and each create one.
concurrency:
  group: comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    name: Comment
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # to download the artifact
      pull-requests: write # to comment
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"
      - name: Install torchmatrix
        run: pip install .
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: matrix
          path: ${{ runner.temp }}/matrix # outside the checkout, so that it replaces no code
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      # A fork's event has no pull request number, so it comes from the artifact; --head checks it.
      - name: Post the comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
          HEAD: ${{ github.event.workflow_run.head_sha }}
          DETAILS: ${{ github.event.workflow_run.html_url }}
        run: |
          number=$(head -c 12 "$RUNNER_TEMP/matrix/pull-request.txt")
          torchmatrix comment "$RUNNER_TEMP/matrix" --pr="$number" --head "$HEAD" --details "$DETAILS"
