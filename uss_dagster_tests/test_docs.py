import re

import pytest

from uss_dagster.settings.load import load_settings
from uss_dagster.settings.schema import SchemaSettings, Settings
from uss_dagster_tests.support import servers
from uss_dagster_tests.support.databases import Database

PAGES = {page.name: page for page in (servers.REPOSITORY / "README.md", *(servers.REPOSITORY / "docs").glob("*.md"))}


@pytest.mark.parametrize("name", ["questions.md", "subsets.md", "migration.md", "history.md"])
def test_the_examples_run_in_the_demo(site, name):
    site.file.unlink()
    site.uss("demo", ".")
    page = PAGES[name].read_text()
    if name == "history.md":
        site.file.write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    lines = [line for block in re.findall(r"```sh\n(.*?)```", page, re.S) for line in block.splitlines()]
    assert len(lines) > (8 if name == "questions.md" else 1)
    with Database() as target:
        tables = (servers.REPOSITORY / "uss_dagster/demo/bikes.sql").read_text().partition("INSERT")[0]
        target(tables)
        for line in lines:
            script, is_refused = f"set -o pipefail; {line}", line.endswith("# refused")
            done = site.run("/bin/bash", "-c", script, status=2 * is_refused, env={"TEST_URL": target.url})
            if name == "questions.md":
                saved = re.search(r" > (\S+)$", line)
                assert bool((site.folder / saved[1]).read_text() if saved else done.stdout) != is_refused
    for code in re.findall(r"```python\n(.*?)```", page, re.S):
        site.run("python", "-c", code)


def test_links_lead_somewhere_and_settings_are_real(tmp_path):
    for page in PAGES.values():
        text = page.read_text()
        for link, heading in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", text):
            assert (page.parent / link).exists(), (page, link)
            plain = (page.parent / link).read_text().lower().replace("'", "") if heading else ""
            assert not heading or f"# {heading.replace('-', ' ')}" in plain
        for block in re.findall(r"```yaml\n((?:schemas|lake|events):.*?)```", text, re.S):
            (tmp_path / "uss.yaml").write_text(block)
            load_settings(tmp_path / "uss.yaml")
    reference = PAGES["settings.md"].read_text()
    assert [
        name for name in (*Settings.model_fields, *SchemaSettings.model_fields) if f"`{name}" not in reference
    ] == []
