"""The image's tags, which users' Dockerfiles name."""

load("../rocm_base.star", "rocm_base")
load("migraphx_source.star", "migraphx_ref")
load("pins.star", "pins")

def tags(arch):
    name = _slug(arch)
    if pins().release_tag:
        return ["{}-{}".format(pins().release_tag, name)]

    # Another MIGraphX must not take the tags of those who follow `develop`.
    if migraphx_ref() != "develop":
        name += "-" + _slug(migraphx_ref())
    return ["{}-{}".format(prefix, name) for prefix in ["latest", rocm_base().day] if prefix]

def _slug(text):
    return "-".join(find_all("[A-Za-z0-9]+", text))
