import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from helpers import ROOT


def test_entrypoint_runs_command_as_owner_of_project_directory():
    owner = (1234, 2345) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    with tempfile.TemporaryDirectory() as name:  # other users cannot access tmp_path
        project_directory = Path(name)
        entrypoint = shutil.copy(ROOT / "docker/entrypoint.sh", project_directory)
        os.chown(project_directory, *owner)
        subprocess.run(
            [entrypoint, "sh", "-c", 'mkdir "$0" "$NUMBA_CACHE_DIR"', "my runs"],
            cwd=project_directory,
            env={"PATH": os.defpath, "HOME": project_directory / "cache"},
            check=True,
        )
        for relative_path in ("my runs", f"cache/{owner[0]}/numba"):
            status = (project_directory / relative_path).stat()
            assert (status.st_uid, status.st_gid) == owner
