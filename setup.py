"""Compiles the hot path with mypyc. pyproject.toml has the rest of the package's description."""

import os
import runpy
import shutil
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext

compiled = runpy.run_path("fissile/compiled/__init__.py")
package = f"fissile.compiled.{compiled['build_name']()}"


def can_compile():
    compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc").split()[0]
    return shutil.which(compiler) and Path(sysconfig.get_path("include"), "Python.h").exists()


def extensions():
    from mypyc.build import mypycify

    # Without other packages' types, the code is the same wherever it is built.
    options = ["--config-file=", "--no-site-packages", "--ignore-missing-imports"]
    files = [f"{name.replace('.', '/')}.py" for name in compiled["MODULES"]]
    library, *modules = mypycify(
        [*options, "--follow-imports=silent", "--cache-dir=build/mypy", *files],
        group_name=f"{package}.{compiled['LIBRARY']}",
        multi_file=True,
        # Higher levels take twice as long, and the time is spent in Python's own functions.
        opt_level="1",
        debug_level="0",
    )
    library.include_dirs.append(str(Path("build", *package.split("."))))
    for module in modules:
        module.name = f"{package}.{compiled['short_name'](module.name)}"
    for extension in (library, *modules):
        # If the compiler fails, Fissile is installed as plain Python.
        extension.optional = True
    return [library, *modules]


class BuildOnEveryCore(build_ext):
    def build_extensions(self):
        compile_files = self.compiler.compile

        def compile_each(sources, **options):
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda file: compile_files([file], **options)[0], sources))

        self.compiler.compile = compile_each
        self.parallel = True
        super().build_extensions()

    def copy_file(self, source, target, *arguments, **options):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        return super().copy_file(source, target, *arguments, **options)


# An sdist, metadata and an editable install need no machine code.
builds = {"bdist_wheel", "build_ext"} & set(sys.argv)
setup(
    ext_modules=extensions() if builds and compiled["is_wanted"]() and can_compile() else [],
    cmdclass={"build_ext": BuildOnEveryCore},
)
