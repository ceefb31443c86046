import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def test_every_code_block_runs(tmp_path):
    output = subprocess.check_output([sys.executable, Path(__file__).with_name("run_docs.py")], cwd=tmp_path, text=True)
    assert int(output.split()[-1]) == sum(len(re.findall("```(python|sh)", page.read_text())) for page in PAGES)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (page, anchor)


def test_each_way_to_extend_it_has_an_example_that_checks_itself():
    pages = {"fl.Source": "api", "fl.Transform": "api", "Stage": "architecture", "Format": "architecture"}
    for base, name in pages.items():
        sections = re.split(r"^##+ ", (ROOT / "docs" / f"{name}.md").read_text(), flags=re.M)
        assert any(f"({base}):\n" in section and "\nassert " in section for section in sections), base
