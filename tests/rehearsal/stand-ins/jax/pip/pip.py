"""Copies one pinned package here, from where the options of a requirements file say."""

import hashlib
import re
import shutil
import sys
from pathlib import Path

lock, name = Path(sys.argv[1]).read_text(), sys.argv[2]
assert re.search(r"(?m)^--no-index$", lock) and "--index-url" not in lock, "it would ask an index"
(folder,) = re.findall(r"(?m)^--find-links=(.+)$", lock)
(version,) = re.findall(rf"(?m)^{name}==(\S+)", lock)
(wheel,) = Path(folder).glob(f"{name}-{version}-*.whl")
assert f"--hash=sha256:{hashlib.sha256(wheel.read_bytes()).hexdigest()}" in lock
shutil.copyfile(wheel, wheel.name)
