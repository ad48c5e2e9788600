from support.docs import ROOT, check_page


def test_the_code_on_the_services_page_runs(http_server, tmp_path):
    player = {"GAME_SERVICE": http_server.url, "GAME_TOKEN": http_server.new_address().options["token"]}
    check_page(ROOT / "docs" / "service.md", tmp_path, player)
