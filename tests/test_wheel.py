"""The wheel, installed by pip outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOT_NEEDED = ("torch", "tensorflow", "cv2", "pytest", "experiments", "benchmarks")


def test_the_wheel_holds_the_whole_package_and_runs_the_demo_by_itself(tmp_path):
    def run(*words, cwd=tmp_path, **environment):
        done = subprocess.run(words, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    sources = [file for file in (ROOT / "jaxcovid").rglob("*") if file.is_file() and file.suffix != ".pyc"]
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {file.relative_to(ROOT).as_posix() for file in sources}

    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    for name in NOT_NEEDED:
        (site / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    outside = {"PYTHONPATH": str(site)}
    assert str(site) in run(sys.executable, "-c", "import jaxcovid; print(jaxcovid)", **outside).stdout
    (tmp_path / "small.yaml").write_text("{preprocessing: {size: 64}, branches: [{backbone: tiny}]}")
    demo = run(site / "bin" / "jaxcovid", "demo", "--recipe", "small.yaml", **outside)
    assert "Scored 240 synthetic images" in demo.stdout
    assert "Demonstration on phantoms" in (tmp_path / "demo-run" / "report.html").read_text(encoding="utf-8")
