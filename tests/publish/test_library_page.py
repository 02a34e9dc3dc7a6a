import re
from pathlib import Path

from cardwatch.cards.reader import read_card
from tests.support.owning import serving
from tests.support.servers import CARD

PAGE = Path(__file__).parents[2] / "docs" / "library.md"


def test_the_examples_run_and_the_app_serves_the_degraded_card(tmp_path, monkeypatch, http):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    with serving(names["app"]) as url:
        card = read_card(http.get(url + CARD).content)
    assert (list(card.skills_by_id), card.availability.withdrawn) == (["quote"], ("book",))
