"""kafka-python, which also reports the release that it takes the broker for."""

import functools

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError
from lines import SERVERS, TOPIC, say, serve


def consume() -> None:
    consumer = KafkaConsumer(
        TOPIC, bootstrap_servers=SERVERS, group_id=TOPIC, auto_offset_reset="earliest", auto_commit_interval_ms=200
    )
    say("release " + ".".join(map(str, consumer.config["api_version"])))
    for record in consumer:
        say("read " + record.value.decode())


@functools.cache
def producer(codec: str) -> KafkaProducer:
    return KafkaProducer(bootstrap_servers=SERVERS, compression_type=None if codec == "none" else codec)


def send(codec: str, values: list[bytes]) -> None:
    for ack in [producer(codec).send(TOPIC, value, value) for value in values]:
        ack.get()


serve(consume, send, KafkaError)
