import ast

from helpers import ROOT

PACKAGE = ROOT / "ttita_sql"
# A layer may import those after it.
LAYERS = [
    "cli",
    "dbt",
    "ray",
    "local_ray",
    "__init__",
    "estimator",
    "pooling",
    "frames",
    "database",
    "evaluation",
    "imputer",
    "store",
    "rules",
    "predictors",
    "options",
    "table",
    "stored",
    "steps",
    "threads",
    "files",
    "errors",
]
LOWEST_USER = {"duckdb": "database", "sqlglot": "rules", "pyarrow": "table"}


def imports(path):
    parents = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((False, alias.name.split(".")[0]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level in (0, len(parents) + 1):
            yield node.level > 0, (node.module or "__init__").split(".")[0]


def test_imports_point_down_only():
    for path in PACKAGE.rglob("*.py"):
        rank = LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for is_ours, name in imports(path):
            if is_ours:
                assert LAYERS.index(name) > rank, f"{path} imports {name}"
            elif name in LOWEST_USER:
                assert rank <= LAYERS.index(LOWEST_USER[name]), f"{path} imports {name}"
