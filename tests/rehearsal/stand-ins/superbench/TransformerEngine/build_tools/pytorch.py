def install_requirements():
    """What the PyTorch extension "needs"."""
    return ["torch>=2.1", "einops"]


def test_requirements():
    return ["no-such-package"]
