"""Fails if files import each other, even in functions or for types only. `make check` runs it."""

import sys

import grimp


def cycles(graph):
    """Each is a list of modules that ends with its first. Every module in a cycle is in one."""
    seen = set()
    for module in sorted(graph.modules):
        if module in seen:
            continue
        back = graph.find_modules_directly_imported_by(module)
        for imported in sorted(back & graph.find_downstream_modules(module)):
            chain = [module, *graph.find_shortest_chain(imported, module)]
            seen.update(chain)
            yield chain


if __name__ == "__main__":
    found = [
        "import cycle: " + " -> ".join(chain)
        for chain in cycles(grimp.build_graph("fissile", cache_dir=None))
    ]
    sys.exit("\n".join(found) or None)
