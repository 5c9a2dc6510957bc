
# Appended to the recipes of the other stand-in images, whose layers it shares.
def superbench_rocm():
    return derivation(name = "superbench-rocm", base = _os(), src = local("more"), inputs = {"rocm": rocm()}, run = "sh assemble")

def superbench_image():
    files = select(superbench_rocm(), into = "opt/rocm/core-10.0")
    return image(name = "superbench-image", layers = [_os(), files], tags = ["10.0.0-full"])

targets.update({"superbench-rocm": superbench_rocm, "superbench-image": superbench_image})
