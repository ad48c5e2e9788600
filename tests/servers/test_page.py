import os

from support.docs import ROOT, check_page


def test_the_code_on_the_servers_page_runs(postgres_server, s3_server, tmp_path, monkeypatch):
    database, bucket = postgres_server.new_address(), s3_server.new_address()
    environment = bucket.environment() | {"GAME_DATABASE": database.location, "GAME_BUCKET": bucket.location}
    for name in os.environ.keys() - environment.keys():  # The machine's own AWS settings.
        monkeypatch.delenv(name)
    check_page(ROOT / "docs" / "servers.md", tmp_path, environment)
