"""Runs the key checks. What a check found is remembered until a table that it reads changes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from uss_dagster.engines.parallel import run_each
from uss_dagster.engines.protocol import Engine, Inputs
from uss_dagster.lake.manifest import SILVER, sql_schema
from uss_dagster.lake.tables import Stored
from uss_dagster.model.findings import Finding
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.schema import ForeignKey, KeyGraph
from uss_dagster.sql import expressions as sql
from uss_dagster.sql.expressions import tables_read
from uss_dagster.star.plans.bridge import STAGES
from uss_dagster.star.plans.checks import (
    Check,
    counts_plan,
    null_references_plan,
    orphans_in_stage,
    samples_plan,
    table_checks,
)
from uss_dagster.star.rechecks import narrowed
from uss_dagster.star.table_changes import TableChanges
from uss_dagster.star.versions import as_read

LONGEST_SAMPLE = 60
# Each check costs Trino up to five of a query's 150 stages.
CHECKS_PER_QUERY = 16

Findings = Mapping[str, tuple[Finding, ...]]


@dataclass(frozen=True)
class StageLink:
    """The stage of a foreign key's own table, and its column that a join along that key has filled."""

    stage: Stored
    column: str


class KeyChecker:
    """Checks the keys of one schema. `used` collects the findings that the next manifest should remember."""

    def __init__(self, engine: Engine, schema: str, known: Findings) -> None:
        """`known` is what earlier checks found, by their fingerprints."""
        self._engine = engine
        self._schema = schema
        self._known = known
        self.used: dict[str, tuple[Finding, ...]] = {}

    def check(
        self,
        graph: KeyGraph,
        tables: TableChanges,
        names: Collection[str],
        *,
        skipped: Collection[ForeignKey] = (),
        links: Mapping[ForeignKey, StageLink] | None = None,
    ) -> dict[str, tuple[Finding, ...]]:
        """Return the findings for each named table. Only checks whose result is not known yet are run.

        No orphans are sought for the `skipped` keys. For those in `links`, the stage shows whether there are any.
        """
        inputs, before = self._inputs(tables.new), self._inputs(tables.old)
        planned: dict[str, list[str]] = {}
        batches: list[dict[str, Check]] = [{}]
        rechecks: list[tuple[dict[str, Check], Inputs]] = []
        for name in names:
            planned[name] = []
            for check in table_checks(self._schema, graph, graph.by_name[name], tables.new):
                if (key := check.foreign_key) in skipped:
                    continue
                fingerprint = _fingerprint(check, inputs)
                planned[name].append(fingerprint)
                if fingerprint in self.used or fingerprint in self._known or not tables.new[name].rows:
                    self.used.setdefault(fingerprint, self._known.get(fingerprint, ()))
                elif key and links and key in links:
                    link, stage = links[key], (STAGES, name)
                    precheck = orphans_in_stage(self._schema, key, sql.table(*stage), link.column)
                    rechecks.append(({fingerprint: replace(check, precheck=precheck)}, {**inputs, stage: link.stage}))
                elif self._has_passed(check, before) and (narrow := narrowed(self._schema, graph, check, tables)):
                    rechecks.append(({fingerprint: narrow[0]}, {**inputs, **narrow[1]}))
                else:
                    batches[-1][fingerprint] = check
                    # Checks of small tables share a query. Those of a large one would compete for memory.
                    if len(batches[-1]) == CHECKS_PER_QUERY or tables.new[name].is_large:
                        batches.append({})

        tasks = (
            (f"{next(iter(batch.values())).subject} [{number}]", partial(self._run, batch, read))
            for number, (batch, read) in enumerate([*((batch, inputs) for batch in batches if batch), *rechecks], 1)
        )
        outcome = run_each("Checking keys", tasks, self._engine.concurrency, self._engine.cancel)
        for found in outcome.whole(f"The keys of {self._schema} could not be checked").values():
            self.used |= found
        return {
            name: tuple(finding for fingerprint in planned[name] for finding in self.used[fingerprint])
            for name in names
        }

    def _inputs(self, tables: Mapping[str, Stored]) -> Inputs:
        return {(sql_schema(SILVER, self._schema), name): stored for name, stored in tables.items()}

    def _has_passed(self, check: Check, inputs: Inputs) -> bool:
        is_possible = inputs.keys() >= set(tables_read(check.offenders))
        return is_possible and self._known.get(_fingerprint(check, inputs)) == ()

    def _run(self, batch: Mapping[str, Check], inputs: Inputs) -> dict[str, tuple[Finding, ...]]:
        found = run_checks(self._engine, list(batch.values()), inputs)
        return {fingerprint: (found[at],) if at in found else () for at, fingerprint in enumerate(batch)}


def _fingerprint(check: Check, inputs: Inputs) -> str:
    versions = [stored.version for stored in as_read(check.offenders, inputs).values()]
    return digest(check.fault, check.subject, versions, *check.rules)


def run_checks(engine: Engine, checks: Sequence[Check], inputs: Inputs) -> dict[int, Finding]:
    """Run the checks, and return a finding for each that fails, under its position in `checks`."""
    if not checks:
        return {}
    found = {}
    cheapest = [check.precheck or check.offenders for check in checks]
    for position, values, rows in engine.fetch(counts_plan(cheapest), inputs):
        if not values:
            continue
        check = checks[position]
        if check.precheck:
            # The precheck only shows that there may be offenders, so they are counted now.
            [(_, values, rows)] = engine.fetch(counts_plan([check.offenders]), inputs)
            if not values:
                continue
        samples = engine.fetch(samples_plan(check), inputs) if check.columns else []
        found[position] = Finding(check.fault, check.subject, int(rows), values, tuple(map(_sample, samples)))
    return found


def without_orphans(keys: Iterable[ForeignKey], findings: Findings) -> list[ForeignKey]:
    """Return the foreign keys in which no orphan was found. All of `keys` must have been checked."""
    orphaned = {finding.subject for found in findings.values() for finding in found}
    return [key for key in keys if str(key) not in orphaned]


def never_null(engine: Engine, schema: str, keys: Sequence[ForeignKey], inputs: Inputs) -> set[ForeignKey]:
    """Return the foreign keys that are NULL in no row. Parquet's statistics count NULLs, so this costs little."""
    batches = (keys[start : start + CHECKS_PER_QUERY] for start in range(0, len(keys), CHECKS_PER_QUERY))
    return {
        batch[position]
        for batch in batches
        for position, nulls in engine.fetch(null_references_plan(schema, batch), inputs)
        if not nulls
    }


def _sample(parts: Sequence[str]) -> str:
    text = ", ".join(map(_sample_part, parts))
    return f"({text})" if len(parts) > 1 else text


def _sample_part(part: str) -> str:
    """Shorten a value, and quote it if it is empty, has spaces at an end or holds control characters."""
    if len(part) > LONGEST_SAMPLE:
        part = f"{part[:LONGEST_SAMPLE]}..."
    is_plain = part != "" and part.isprintable() and part.strip() == part
    return part if is_plain else repr(part)
