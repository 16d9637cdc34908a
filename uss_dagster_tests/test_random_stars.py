from random import Random

import pytest

from uss_dagster_tests.support.generated import install, random_schema
from uss_dagster_tests.support.oracle import assert_star


def check(site, seed):
    random = Random(seed)
    schema = random_schema(random)
    unlinked = [key for key in schema.keys if key not in schema.roles.values() and random.random() < 0.1]
    schema.keys = [key for key in schema.keys if key not in unlinked]
    install(site, schema, unlinked)
    site.build()

    assert_star(site, schema)
    for name in schema.tables:
        assert len(set(keys := schema.row_keys(name))) == len(keys)


@pytest.mark.parametrize("seed", range(40))
def test_every_link_is_a_walk_along_its_path(site, seed):
    check(site, seed)
