"""confluent-kafka's serializers, with a reference. Further arguments: the registry's URLs, and the format.

Each write has a schema with one more field, so that both sides need the registry every time.
"""

import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.type import money_pb2
from lines import SERVERS, TOPIC, say, serve

URLS, FORMAT = sys.argv[3:5]
Encode = Callable[[str, SerializationContext], bytes]
Decode = Callable[[bytes, SerializationContext], str]

# The two share no cache.
writing, reading = (SchemaRegistryClient({"url": URLS}) for _ in range(2))


def reference(name: str, schema: dict[str, Any], kind: str) -> list[SchemaReference]:
    writing.register_schema("item", Schema(json.dumps(schema), kind))
    return [SchemaReference(name, "item", 1)]


def avro(added: list[str], conf: dict[str, Any]) -> Encode:
    item = {"type": "record", "name": "shop.Item", "fields": [{"name": "sku", "type": "string"}]}
    fields = [{"name": "item", "type": "shop.Item"}] + [{"name": name, "type": "int", "default": 0} for name in added]
    text = json.dumps({"type": "record", "name": "Order", "namespace": "shop", "fields": fields})
    serializer = AvroSerializer(writing, Schema(text, "AVRO", reference("shop.Item", item, "AVRO")), conf=conf)
    return lambda sku, context: serializer({"item": {"sku": sku}}, context)


def json_schema(added: list[str], conf: dict[str, Any]) -> Encode:
    item = {"type": "object", "properties": {"sku": {"type": "string"}}}
    properties = {"item": {"$ref": "item.json"}} | {name: {"type": "integer"} for name in added}
    text = json.dumps({"title": "Order", "type": "object", "properties": properties, "additionalProperties": False})
    serializer = JSONSerializer(Schema(text, "JSON", reference("item.json", item, "JSON")), writing, conf=conf)
    return lambda sku, context: serializer({"item": {"sku": sku}}, context)


def order_class(added: list[str]) -> type:
    """Build what protoc would generate. Order comes after a map's entry, which counts in its index."""
    fields = "".join(f"field {{name: '{name}' number: {i + 3} type: TYPE_INT32}}" for i, name in enumerate(added))
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(money_pb2.DESCRIPTOR.serialized_pb)
    for text in (
        """name: 'shop/item.proto' package: 'shop' syntax: 'proto3'
        message_type {name: 'Item' field {name: 'sku' number: 1 type: TYPE_STRING}}""",
        """name: 'shop/order.proto' package: 'shop' syntax: 'proto3'
        dependency: ['shop/item.proto', 'google/type/money.proto']
        message_type {
          name: 'Shop'
          field {name: 'tags' number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: '.shop.Shop.TagsEntry'}
          nested_type {name: 'Clerk'}
          nested_type {
            name: 'TagsEntry' options {map_entry: true}
            field {name: 'key' number: 1 type: TYPE_STRING} field {name: 'value' number: 2 type: TYPE_STRING}
          }
          nested_type {
            name: 'Order'
            field {name: 'item' number: 1 type: TYPE_MESSAGE type_name: '.shop.Item'}
            field {name: 'list_price' number: 2 type: TYPE_MESSAGE type_name: '.google.type.Money'}
        """
        + fields
        + "}}",
    ):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Shop.Order"))


def protobuf(added: list[str], conf: dict[str, Any]) -> Encode:
    order = order_class(added)
    serializer = ProtobufSerializer(order, writing, conf)
    return lambda sku, context: serializer(order(item={"sku": sku}), context)


def decoder() -> Decode:
    if FORMAT == "protobuf":
        messages = ProtobufDeserializer(order_class([]), {}, reading)
        return lambda data, context: messages(data, context).item.sku
    dicts = AvroDeserializer(reading) if FORMAT == "avro" else JSONDeserializer(None, schema_registry_client=reading)
    return lambda data, context: dicts(data, context)["item"]["sku"]


def consume() -> None:
    settings = {"group.id": TOPIC, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 200}
    consumer, decode = Consumer({"bootstrap.servers": SERVERS} | settings), decoder()
    consumer.subscribe([TOPIC])
    while True:
        record = consumer.poll()
        if record.error():
            raise KafkaException(record.error())
        say("read " + decode(record.value(), SerializationContext(TOPIC, MessageField.VALUE, record.headers())))


producer = Producer({"bootstrap.servers": SERVERS, "enable.idempotence": True})
writes = itertools.count()


def send(_: str, values: list[bytes]) -> None:
    count, errors = next(writes), []
    conf = {"schema.id.serializer": header_schema_id_serializer} if count % 2 else {}
    encode = {"avro": avro, "json": json_schema, "protobuf": protobuf}[FORMAT]([f"f{i}" for i in range(count)], conf)
    for value in values:
        context = SerializationContext(TOPIC, MessageField.VALUE, [])
        data = encode(value.decode(), context)
        producer.produce(TOPIC, data, headers=context.headers, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    for error in filter(None, errors):
        raise KafkaException(error)


serve(consume, send, KafkaException)
