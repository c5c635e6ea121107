import os
import subprocess
import sys

from mien import samples
from servers import KEY


def test_schemathesis_finds_no_server_error(url, gallery, tmp_path):
    gallery.enroll("0", samples.HOPPER)
    examples = os.environ.get("MIEN_TEST_EXAMPLES", "5")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "-H", f"x-api-key: {KEY}"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1", "-n", examples]
    command += ["--phases", "fuzzing" if examples == "5" else "examples,coverage,fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "generated" in done.stdout
