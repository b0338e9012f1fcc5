"""usage: relax_highway.py LIBHWY COPY

Copy conda-forge's libhwy so that it loads beside the libgcc_s of GCC 8. It wants one function of
GCC 12's, and only to print float16 vectors, which tilemeans never does; the copy can go without.
"""

import sys

import lief

FUNCTION = "__extendhfdf2"
VERSION = "GCC_12.0.0"


def main(original: str, copy: str) -> None:
    library = lief.ELF.parse(original)
    for symbol in library.dynamic_symbols:
        version = symbol.symbol_version.symbol_version_auxiliary
        if version is None or version.name != VERSION:
            continue
        if symbol.name != FUNCTION:
            sys.exit(f"{original} also needs {symbol.name} of {VERSION}")
        symbol.symbol_version.as_global()
        symbol.binding = lief.ELF.Symbol.BINDING.WEAK
    library.find_version_requirement("libgcc_s.so.1").remove_aux_requirement(VERSION)
    library.write(copy)


if __name__ == "__main__":
    main(*sys.argv[1:])
