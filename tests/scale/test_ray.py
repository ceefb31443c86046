import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import run_script


def test_on_a_cluster_of_two_nodes(tmp_path):
    command = [sys.executable, Path(__file__).with_name("ray_checks.py"), tmp_path]
    outcomes = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    assert len(outcomes) == 10
    if failures := [failure for failure in outcomes.values() if failure]:
        pytest.fail("\n".join(failures))


def test_no_cluster_is_started_unasked(tmp_path):
    source = """
        try:
            list(fl.from_arrays(np.arange(3)).prefetch(executor="ray"))
        except RuntimeError as error:
            print(error)
    """
    assert "ray.init()" in run_script(tmp_path, source)
