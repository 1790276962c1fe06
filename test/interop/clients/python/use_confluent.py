"""librdkafka, through confluent-kafka. A third argument names the group protocol."""

import functools
import sys

from confluent_kafka import Consumer, KafkaException, Producer
from lines import SERVERS, TOPIC, say, serve


def consume() -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": SERVERS,
            "group.id": TOPIC,
            "group.protocol": sys.argv[3],
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": 200,
        }
    )
    consumer.subscribe([TOPIC])
    while True:
        record = consumer.poll()
        if record.error():
            raise KafkaException(record.error())
        say("read " + record.value().decode())


@functools.cache
def producer(codec: str) -> Producer:
    return Producer({"bootstrap.servers": SERVERS, "compression.type": codec, "enable.idempotence": True})


def send(codec: str, values: list[bytes]) -> None:
    errors = []
    for value in values:
        producer(codec).produce(TOPIC, value, value, on_delivery=lambda error, _: errors.append(error))
    producer(codec).flush()
    for error in filter(None, errors):
        raise KafkaException(error)


serve(consume, send, KafkaException)
