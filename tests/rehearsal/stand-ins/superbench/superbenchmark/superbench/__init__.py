import importlib


def main():
    for name in ["amdsmi", "antlr4", "natsort", "psshlib", "tcping", "torch", "torchvision"]:
        print(importlib.import_module(name).__name__)
