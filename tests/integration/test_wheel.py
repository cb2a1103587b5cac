import subprocess
import zipfile

from support.projects import REPOSITORY
from uv import find_uv_bin


def test_the_wheel_ships_the_recipe_the_version_facts_and_what_runs_in_cells(tmp_path):
    subprocess.run([find_uv_bin(), "build", "--wheel", "-o", tmp_path, REPOSITORY], check=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    for name in ("images/Dockerfile", "system/toolkits.toml", "incell/torchmatrix_cell/journal.py"):
        assert f"torchmatrix/{name}" in names
