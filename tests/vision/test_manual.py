from pathlib import Path

from support import run_pages


def test_the_recipes_run(tmp_path):
    run_pages([Path(__file__).parents[2] / "docs/vision-recipes.md"], tmp_path)
