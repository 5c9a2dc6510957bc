"""The arches of a SuperBench image, on every track."""

def arch_list(arch):
    """With no arch, upstream's builds look for a GPU, and finding none compile for gfx906."""
    arches = find_all(r"[^;\s]+", arch or "")
    if not arches:
        fail("superbench needs an arch, as a sandbox has no GPU to detect: ask for `superbench.gfx942`, for one")
    return arches
