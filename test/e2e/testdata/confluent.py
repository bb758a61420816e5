"""Writes one record of each format with Confluent's serializers, or reads them back and compares.

usage: confluent.py write|read BROKER REGISTRY TOPIC_PREFIX
"""

import datetime
import decimal
import json
import pathlib
import sys
import tempfile

import grpc_tools.protoc
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, avro, json_schema, protobuf
from confluent_kafka.serialization import MessageField, SerializationContext

mode, broker, url, prefix = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})

with tempfile.TemporaryDirectory() as generated:
    includes = [pathlib.Path(__file__).parent, pathlib.Path(grpc_tools.protoc.__file__).parent / "_proto"]
    grpc_tools.protoc.main(["protoc", *(f"-I{each}" for each in includes), f"--python_out={generated}", "reading.proto", "unit.proto"])
    sys.path.insert(0, generated)
    from reading_pb2 import Reading

count, at = 2**53 + 1, datetime.datetime(2026, 12, 31, 8, 0, 0, 123000, datetime.timezone.utc)
avro_schema = json.dumps({"type": "record", "name": "Reading", "fields": [
    {"name": "count", "type": "long"},
    {"name": "mass", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 3}]},
    {"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}]},
]})
plain_schema = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "title": "Reading", "type": "object",
                           "required": ["count"], "properties": {"count": {"type": "integer"}}})
formats = {
    "avro": ({"count": count, "mass": decimal.Decimal("-12345678901234567.890"), "at": at},
             avro.AvroSerializer(registry, avro_schema), avro.AvroDeserializer(registry)),
    "json": ({"count": count},
             json_schema.JSONSerializer(plain_schema, registry), json_schema.JSONDeserializer(None, schema_registry_client=registry)),
    "protobuf": (Reading(count=count, unit={"name": "Печь"}, at=at),
                 protobuf.ProtobufSerializer(Reading, registry), protobuf.ProtobufDeserializer(Reading, None, registry)),
}

for name, (value, serialize, deserialize) in formats.items():
    topic = prefix + name
    context = SerializationContext(topic, MessageField.VALUE)
    if mode == "write":
        producer = Producer({"bootstrap.servers": broker})
        producer.produce(topic, serialize(value, context))
        if producer.flush(60):
            sys.exit(f"{topic}: the record was not written")
        continue
    consumer = Consumer({"bootstrap.servers": broker, "group.id": topic + "_python", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic + "_back", 0, 0)])
    record = consumer.poll(60)
    got = record and deserialize(record.value(), context)
    if got != value:
        sys.exit(f"{topic}: read {got!r}, wrote {value!r}")
    consumer.close()
