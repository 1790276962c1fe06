"""A worker of share_test.go, on confluent-kafka. The topic also names the group."""

from confluent_kafka import AcknowledgeType, KafkaException, Message, ShareConsumer
from lines import SERVERS, TOPIC, say


def outcome(record: Message) -> AcknowledgeType:
    if record.value().endswith(b"reject"):
        return AcknowledgeType.REJECT
    if record.value().endswith(b"release") and record.delivery_count() == 1:
        return AcknowledgeType.RELEASE
    return AcknowledgeType.ACCEPT


def work() -> None:
    settings = {"bootstrap.servers": SERVERS, "group.id": TOPIC, "share.acknowledgement.mode": "explicit"}
    consumer = ShareConsumer(settings)
    consumer.subscribe([TOPIC])
    while True:
        for record in consumer.poll(1):
            if record.error():
                raise KafkaException(record.error())
            if outcome(record) == AcknowledgeType.ACCEPT:
                say("read " + record.value().decode())
            consumer.acknowledge(record, outcome(record))


work()
