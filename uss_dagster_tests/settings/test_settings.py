from datetime import timedelta

import pytest

from uss_dagster import SettingsError
from uss_dagster.settings.load import load_settings


def load(folder, text):
    (folder / "uss.yaml").write_text(text)
    return load_settings(folder / "uss.yaml")


def test_defaults(tmp_path):
    settings = load_settings(tmp_path / "uss.yaml")

    assert (settings.lake, settings.engine, settings.keep_for) == (str(tmp_path / "lake"), "duckdb", timedelta(hours=1))


def test_as_people_type_them(tmp_path, monkeypatch):
    monkeypatch.setenv("WHERE", "data")
    text = "\ufeffLake: ../${WHERE}\nkeep-for: 1h 30m\nschemas:\n  No:\n    exclude: 007\n    missing_key: UUID\n"
    settings = load(tmp_path, text.replace("\n", "\r\n"))

    assert (settings.lake, settings.keep_for) == (str(tmp_path.parent / "data"), timedelta(minutes=90))
    assert (settings.schemas["no"].exclude, settings.schemas["no"].missing_key) == (("007",), "uuid")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("schemas:\n  a:\n    exlude: x", "line 3: schemas.a.exlude: there is no such setting. Did you mean exclude?"),
        ("schemas: {a: {columns: {t.x: 1, T: {X: 2}}}}", "t.x is given twice"),
        ("schemas: {a: {metrics: {net sales: 1, Net_Sales: 2}}}", "net_sales is given twice"),
        ("schemas: {a: {columns: {t.x: {sq: 1}}}}", "columns.t.x.sq: there is no such setting. Did you mean sql?"),
        (
            "schemas:\n  a:\n    Refresh: changes",
            "line 3: schemas.a.Refresh: this setting belongs under schemas.a.source.",
        ),
        ("refresh: changes", "refresh: this setting belongs under schemas.<schema>.source."),
        ("schemas: {a: {tables: {t: {refresh: full}}}}", "this setting belongs under schemas.a.source."),
        ("schemas: {a: {source: [{part-rows: 5}]}}", "this setting belongs at the top level of the file."),
        ("schemas: {a: {source: {history: true}}}", "this setting belongs directly under schemas.a."),
        ("s3: {prefix: a}", "s3.prefix: there is no such setting."),
        ("part_rows: 500k", "part_rows: write a whole number, in digits alone."),
        ("part_rows: 1,5", "part_rows: write a whole number, in digits alone."),
        ("keep_for: 5", "with its unit"),
        ("engine: spark", "should be 'duckdb'"),
        ("lake: a\nlake: b", "given twice"),
        ("lake: ${USS_NOT_SET}", "USS_NOT_SET, which is not set"),
        ("schemas:\n\ta:", "spaces in place of tabs"),
        ("schemas:\n  a:\n    unlink: [*(x)]", "put quotes"),
        ("schemas:\n  a:\n    source: postgresql://u:sesame@h/d", "expected settings under it"),
        ("schemas:\n  a:\n    source:\n      postgres:postgresql://u:sesame@h/d: x", "no such setting"),
    ],
)
def test_mistakes_are_named_and_show_no_value(tmp_path, text, message):
    with pytest.raises(SettingsError) as raised:
        load(tmp_path, text)

    assert message in str(raised.value)
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("typed", ["500000", "500,000", "500.000", "500 000", "500_000", "500'000"])
def test_a_number_of_rows_may_have_its_digits_in_groups(tmp_path, typed):
    assert load(tmp_path, f"part_rows: {typed}").part_rows == 500_000


def test_definitions_as_people_type_them(tmp_path):
    text = """
    schemas:
      shop:
        columns:
          Order Details . Net Amount: price * 2
          orders: {One: 1, sql: {sql: yes, description: 2024}}
        metrics:
          " Per Order": 1.50
    """
    entry = load(tmp_path, text).schemas["shop"]

    columns = {name: (each.sql, each.description) for name, each in entry.columns.items()}
    assert columns == {
        "order_details.net_amount": ("price * 2", ""),
        "orders.one": ("1", ""),
        "orders.sql": ("yes", "2024"),
    }
    assert {name: each.sql for name, each in entry.metrics.items()} == {"per_order": "1.50"}


def test_a_variable_needs_no_quotes_within_braces_or_brackets(tmp_path, monkeypatch):
    monkeypatch.setenv("HIDDEN", "notes")
    file = tmp_path / "uss.yaml"
    file.write_text("serve: {users: {bi: ${BI_PASSWORD}}}\nschemas: {shop: {exclude: [${HIDDEN}, '${HIDDEN}_old']}}")
    settings = load_settings(file)
    assert settings.serve.users["bi"].get_secret_value() == "${BI_PASSWORD}"
    assert settings.schemas["shop"].exclude == ("notes", "notes_old")
