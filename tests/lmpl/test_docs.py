import re
from pathlib import Path


def test_the_manuals_example_learns_a_feature_map():
    manual = (Path(__file__).parents[2] / "docs" / "lmpl.md").read_text(encoding="utf-8")
    names = {}
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[-1], names)
    assert names["losses"][-1] < names["losses"][0] / 2
