"""Hatchling's hook, by which build_wheel.py adds the compiled kernels to a wheel and gives it their tag."""

import os

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AddKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        build_data["force_include"][os.environ["DETECTVAL_WHEEL_KERNELS"]] = "detectval/_jit/lib"
        build_data.update(pure_python=False, tag=os.environ["DETECTVAL_WHEEL_TAG"])
