// Speaks the line protocol of process_test.go, with a schema that gains a field at each write.
// Arguments: servers, topic. REGISTRY is the registry's URL, and FORMAT the schema's type.
const readline = require('node:readline');
const { SchemaRegistry } = require('@kafkajs/confluent-schema-registry');
const { Kafka, Partitioners, logLevel } = require('kafkajs');

const [servers, topic] = process.argv.slice(2);
const kafka = new Kafka({ brokers: servers.split(','), logLevel: logLevel.WARN });
const type = process.env.FORMAT.toUpperCase();
// The two share no cache.
const [writing, reading] = [0, 1].map(() => new SchemaRegistry({ host: process.env.REGISTRY }));

/** @type {Record<string, {name: string, item: string, order: (added: string[]) => string}>} */
const formats = {
  AVRO: {
    name: 'shop.Item',
    item: JSON.stringify({ type: 'record', name: 'Item', namespace: 'shop', fields: [{ name: 'sku', type: 'string' }] }),
    order: (added) => JSON.stringify({
      type: 'record', name: 'Order', namespace: 'shop',
      fields: [{ name: 'item', type: 'shop.Item' }, ...added.map((name) => ({ name, type: 'int', default: 0 }))],
    }),
  },
  JSON: {
    name: 'https://shop.example/item',
    item: JSON.stringify({ $id: 'https://shop.example/item', type: 'object', properties: { sku: { type: 'string' } } }),
    order: (added) => JSON.stringify({
      type: 'object', additionalProperties: false,
      properties: { item: { $ref: 'https://shop.example/item' }, ...Object.fromEntries(added.map((name) => [name, { type: 'integer' }])) },
    }),
  },
};

/** @returns {Promise<void>} */
async function consume() {
  const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 500, sessionTimeout: 10000, retry: { retries: 2 } });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => console.log(`read ${(await reading.decode(message.value)).item.sku}`) });
}

/** @returns {Promise<void>} */
async function produce() {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  const { name, item, order } = formats[type];
  await writing.register({ type, schema: item }, { subject: 'item' });
  const added = [];
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const schema = { type, schema: order(added), references: [{ name, subject: 'item', version: 1 }] };
    const { id } = await writing.register(schema, { subject: `${topic}-value` });
    added.push(`f${added.length}`);
    const messages = await Promise.all(line.split(' ').slice(1).map(async (sku) => ({ value: await writing.encode(id, { item: { sku } }) })));
    await producer.send({ topic, messages }).then(
      () => console.log('acked'),
      (error) => console.log(`failed ${error}`),
    );
  }
  process.exit(0);
}

consume();
produce();
