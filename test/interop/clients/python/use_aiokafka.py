"""aiokafka."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError
from lines import SERVERS, TOPIC, say, serve

loop = asyncio.new_event_loop()
producers: dict[str, AIOKafkaProducer] = {}


async def consume() -> None:
    async with AIOKafkaConsumer(
        TOPIC, bootstrap_servers=SERVERS, group_id=TOPIC, auto_offset_reset="earliest", auto_commit_interval_ms=200
    ) as consumer:
        async for record in consumer:
            say("read " + record.value.decode())


async def send(codec: str, values: list[bytes]) -> None:
    if codec not in producers:
        producers[codec] = AIOKafkaProducer(
            bootstrap_servers=SERVERS, compression_type=None if codec == "none" else codec, enable_idempotence=True
        )
        await producers[codec].start()
    await asyncio.gather(*[await producers[codec].send(TOPIC, value, value) for value in values])


serve(
    lambda: loop.run_until_complete(consume()),
    lambda codec, values: asyncio.run_coroutine_threadsafe(send(codec, values), loop).result(),
    KafkaError,
)
