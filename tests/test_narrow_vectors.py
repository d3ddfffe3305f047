"""Most CPUs have half the vector width of AVX-512, and the kernels are laid out by it."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.slow
def test_the_kernels_match_their_plain_versions_on_a_generic_cpu():
    generic = {"env": os.environ | {"NUMBA_CPU_NAME": "generic"}, "cwd": ROOT, "text": True}
    lanes = subprocess.check_output(
        [sys.executable, "-c", "import twin.kernels.simd; print(twin.kernels.simd.LANES)"],
        **generic,
    )
    files = [f"tests/test_{name}.py" for name in ("precoding", "feedback", "channel", "learning")]
    chosen = "textbook or plain_numpy or plain_sum or compiled"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", chosen],
        capture_output=True,
        **generic,
    )
    assert (lanes, result.returncode) == ("8\n", 0), result.stdout
