from datetime import UTC, datetime

from helpers import taught

from protocall.deploy import sample
from protocall.domain.orders import Order
from protocall.streams.events import Event
from protocall.streams.forecast import Forecast
from protocall.streams.order_state import OrderState


def test_an_order_and_its_update_in_one_batch_need_no_second_call(monkeypatch):
    classifier = taught(sample.orders(60))
    first = Order(order_id="A", reason="flank pain, r/o stone", procedure="CT ABDOMEN")
    update = Order(order_id="A", action="update", reason="cirrhosis, HCC screening")
    versions = [first, update.following(first)]
    expected = classifier.suggest(versions)
    events = [Event(order_id="A", at=datetime.now(UTC), order=each) for each in (first, update)]
    forecast = Forecast(classifier, None, events, {"A": OrderState(order_id="A")})
    monkeypatch.delattr(type(classifier), "suggest")
    assert list(map(forecast.suggest, versions)) == expected
    assert expected[0].protocol != expected[1].protocol
