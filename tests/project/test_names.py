"""The source keeps one name for one thing."""

import ast
from collections import Counter
from pathlib import Path

import daskselect


def test_no_two_classes_share_a_name():
    files = Path(daskselect.__file__).parent.rglob("*.py")
    nodes = (node for file in files for node in ast.parse(file.read_text("utf-8")).body)
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(counts) > 100
    assert [name for name, count in counts.items() if count > 1] == []
