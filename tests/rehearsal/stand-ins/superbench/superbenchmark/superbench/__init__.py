import importlib


def main():
    for name in ["amdsmi", "colorlog", "natsort", "psshlib", "torch", "torchvision"]:
        print(importlib.import_module(name).__name__)
