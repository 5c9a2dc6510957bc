"""Marks the tests that CI has no time for."""

import os
import unittest

outside_ci = unittest.skipUnless(os.environ.get("REHEARSAL_ALL"), "slow: set REHEARSAL_ALL=1")
