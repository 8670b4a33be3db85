"""The processor runs inside `guarded`, which blames any failure on the batch."""

import subprocess
import sys

FIRST_BATCHES = """
import sys
from kernwatch.model.batches import Header
from kernwatch.model.samples import GpusSample
from kernwatch.model.settings.root import Settings
from kernwatch.parsers.batches import Parsed
from kernwatch.parsers.policy import load_policy
from kernwatch.stream_app.processor import Processor

processor = Processor(load_policy(Settings()))
sys.meta_path.clear()
processor.process(None, Parsed(Header(v=1, node="n1", boot="b1"), [GpusSample(mono=1)]))
"""


def test_the_first_sample_needs_no_module_read_from_disk():
    done = subprocess.run([sys.executable, "-c", FIRST_BATCHES], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
