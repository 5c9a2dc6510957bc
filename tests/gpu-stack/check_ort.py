"""Opens a session on a sentence encoder through the MIGraphX provider, which compiles it."""

import sys

import onnxruntime

options = onnxruntime.SessionOptions()
# With fixed shapes the provider compiles now, and not at the first run, which needs a GPU.
options.add_free_dimension_override_by_name("batch_size", 1)
options.add_free_dimension_override_by_name("sequence_length", 8)
providers = ["MIGraphXExecutionProvider"]
session = onnxruntime.InferenceSession(
    sys.argv[1], options, providers, enable_fallback=False
)
print(session.get_providers()[0])
