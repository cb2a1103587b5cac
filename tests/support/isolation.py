"""Keeps tests away from the engine, the cluster and the CI job that the caller points at."""

import os


def isolate(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.setenv("SLURM_CONF", f"{tmp_path}/no-slurm.conf")
    for name in list(os.environ):
        if name.startswith("GITHUB_"):
            monkeypatch.delenv(name)
