"""Write a record and read it in a group, by each JSON object of settings. The client id names the topic."""

import json
import sys

from confluent_kafka import Consumer, KafkaException, Producer


def round_trip(settings: dict[str, str]) -> None:
    topic = settings["client.id"]
    producer = Producer(settings)
    producer.produce(topic, topic)
    producer.flush(60)
    consumer = Consumer(settings | {"group.id": topic, "auto.offset.reset": "earliest", "fetch.wait.max.ms": "10"})
    consumer.subscribe([topic])
    record = consumer.poll(60)
    if record is None or record.error():
        raise KafkaException(record and record.error())
    print("read", record.value().decode())
    consumer.close()


for argument in sys.argv[1:]:
    round_trip(json.loads(argument))
