DEFAULT_RELEASE_BASE_URL = "https://github.com/astral-sh/python-build-standalone/releases/download"

TOOL_VERSIONS = {
    # @TOOL_VERSIONS@
}

MINOR_MAPPING = {
    "3.11": "3.11.1",
    "3.12": "3.12.1",
    "3.13": "3.13.1",
    "3.14": "3.14.1",
}
