"""Transactions in librdkafka: the steps that transactions_test.go describes."""

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from lines import SERVERS, TOPIC, say

producer = Producer({"bootstrap.servers": SERVERS, "transactional.id": TOPIC})
consumer = Consumer({"bootstrap.servers": SERVERS, "group.id": TOPIC, "enable.auto.commit": False})


def transact(value: str, offset: int, commit: bool) -> None:
    producer.begin_transaction()
    producer.produce(TOPIC, value)
    producer.send_offsets_to_transaction([TopicPartition(TOPIC, 0, offset)], consumer.consumer_group_metadata())
    producer.flush()
    if commit:
        producer.commit_transaction()
    else:
        producer.abort_transaction()


def read() -> str:
    record = consumer.poll()
    if record.error():
        raise KafkaException(record.error())
    return record.value().decode()


producer.init_transactions()
transact("first", 1, commit=True)
transact("aborted", 2, commit=False)
transact("second", 3, commit=True)
transact("aborted too", 4, commit=False)
consumer.assign([TopicPartition(TOPIC, 0, 0)])
say(f"{read()} {read()}")
consumer.close()
