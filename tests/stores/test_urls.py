"""Opening a store by its URL, and what that imports."""

import subprocess
import sys

import pytest
from support.stored import copies, save

from longsave.stores.urls import open_store


@pytest.mark.parametrize("location", ["saves", "s3", "postgres", r"C:\saves", "old/s3://x", "ftp://x", ""])
def test_anything_else_is_not_a_server(location):
    assert open_store(location) is None


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "PostgreSQL"])
def test_postgres_has_two_schemes(postgres_server, opened, scheme):
    address = postgres_server.new_address()
    with open_store(address.location.replace("postgresql", scheme, 1)) as store:
        save(store, "a", 1)
    assert copies(opened(address), "a") == {None: "1"}


@pytest.mark.parametrize(("url", "extra"), [("postgres://127.0.0.1/x", "postgres"), ("s3://x", "s3")])
def test_a_missing_extra_is_named_when_its_url_is_opened(url, extra):
    program = f"""
import sys
sys.modules.update(psycopg=None, psycopg_pool=None, obstore=None)
from longsave.stores.urls import open_store
open_store("saves")
try:
    open_store({url!r})
except ImportError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert f"longsave[{extra}]" in done.stdout
