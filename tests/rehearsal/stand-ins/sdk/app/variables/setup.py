"""A wheel that holds the variables of its build."""

import json
import os
from pathlib import Path

from setuptools import setup

Path("seen").mkdir(exist_ok=True)
Path("seen/variables.json").write_text(json.dumps(dict(os.environ)))
setup(name="variables", version="1", packages=["seen"], package_data={"seen": ["*.json"]})
