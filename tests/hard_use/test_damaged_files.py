import subprocess
import sys
from pathlib import Path

from chains import THOROUGH


def test_every_reader_gives_data_or_a_data_error(tmp_path):
    command = [sys.executable, Path(__file__).with_name("mutate.py"), tmp_path, "3000" if THOROUGH else "60"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
