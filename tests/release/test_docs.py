import re
from pathlib import Path

from support import run_pages

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_every_code_block_runs(tmp_path):
    run_pages([page for page in PAGES if page.name != "vision-recipes.md"], tmp_path)  # see tests/vision


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (page, anchor)


def test_each_way_to_extend_it_has_an_example_that_checks_itself():
    pages = {"fl.Source": "pipelines", "fl.Transform": "pipelines"} | dict.fromkeys(["Stage", "Format"], "architecture")
    for base, name in pages.items():
        sections = re.split(r"^##+ ", (ROOT / "docs" / f"{name}.md").read_text(), flags=re.M)
        assert any(f"({base}):\n" in section and "\nassert " in section for section in sections), base
